// A chunk of a raw table, in the caller's own types. See gputree/kernels/chunks.py.
//
// The lanes of a warp read the same column at once, so they take the same branches here.
#pragma once
#include "floats.cuh"

#pragma from gputree.kernels.chunks import *
#pragma from gputree.kernels.chunks import COLUMN

template <class T> DEVICE double read_as(const char* at) {
    return double(*reinterpret_cast<const T*>(at));
}

DEVICE double read_value(const Column& column, const char* at) {
    switch (column.type) {
        case FLOAT32: return widen(*reinterpret_cast<const float*>(at));
        case FLOAT64: return read_as<double>(at);
        case INT8: return read_as<signed char>(at);
        case UINT8: return read_as<unsigned char>(at);
        case INT16: return read_as<short>(at);
        case UINT16: return read_as<unsigned short>(at);
        case INT32: return read_as<int>(at);
        case UINT32: return read_as<u32>(at);
        case INT64: return read_as<i64>(at);
        default: return read_as<u64>(at);
    }
}

// Where `x` is in a column's lookup, whose numbers are given; or its size, if it lacks `x`.
DEVICE i64 place_in_lookup(const Column& column, double x, const double* numbers) {
    const i64 size = column.lookup_size;
    if (column.lookup == BY_INDEX) return x >= 0 && x < double(size) ? i64(x) : size;
    const double* keys = numbers + size + 1;
    i64 at = 0;
    for (i64 n_left = size; n_left > 1; n_left -= n_left >> 1)
        if (keys[at + (n_left >> 1) - 1] < x) at += n_left >> 1;
    return size && keys[at] == x ? at : size;
}

struct Chunk {
    const char* base;       // A column's address counts from here, and may be negative.
    const Column* columns;  // [n_columns]
    const double* constants;
    i64 n_rows;
    int n_columns;

    DEVICE double operator()(i64 row, int j) const {
        const Column& column = columns[j];
        double x = read_value(column, base + (column.address + row * column.step));
        if (x == column.null) x = not_a_number();
        for (int k = 0; k < column.n_markers; ++k)
            if (x == constants[column.markers_at + k]) x = not_a_number();
        if (column.lookup == NO_LOOKUP) return x;
        const double* numbers = constants + column.lookup_at;
        return numbers[place_in_lookup(column, x, numbers)];
    }
};
