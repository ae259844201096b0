// A matrix of type REAL, which is float or double, with any strides.
#pragma once
#include "../binning/floats.cuh"

struct Values {
    const REAL* first;
    i64 n_rows;
    i64 row_step;  // Both steps count elements, and may be negative.
    i64 column_step;
    int n_columns;

    DEVICE REAL stored(i64 row, int column) const {
        return first[row * row_step + column * column_step];
    }

    DEVICE double operator()(i64 row, int column) const { return widen(stored(row, column)); }
};
