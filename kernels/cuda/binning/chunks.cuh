// A chunk of a raw table, in the caller's own types. See gputree/kernels/chunks.py.
//
// The lanes of a warp read the same column at once, so they take the same branches here.
#pragma once
#include "floats.cuh"

#pragma from gputree.kernels.chunks import *

struct Column {
    i64 address;  // of the first row's value, in bytes from `Chunk::base`; it may be negative
    i64 step;
    double null;
    i64 lookup_at;
    i64 lookup_size;
    int markers_at;
    int n_markers;
    unsigned char type;
    unsigned char lookup;
    bool is_float32;

    template <class T> DEVICE double read(const char* at) const {
        return double(*reinterpret_cast<const T*>(at));
    }

    DEVICE double convert(const char* at) const {
        switch (type) {
            case FLOAT32: return widen(*reinterpret_cast<const float*>(at));
            case FLOAT64: return read<double>(at);
            case INT8: return read<signed char>(at);
            case UINT8: return read<unsigned char>(at);
            case INT16: return read<short>(at);
            case UINT16: return read<unsigned short>(at);
            case INT32: return read<int>(at);
            case UINT32: return read<u32>(at);
            case INT64: return read<i64>(at);
            default: return read<u64>(at);
        }
    }

    // Where `x` is in the lookup, whose numbers are given; or its size, if it lacks `x`.
    DEVICE i64 place_of(double x, const double* numbers) const {
        if (lookup == BY_INDEX) return x >= 0 && x < double(lookup_size) ? i64(x) : lookup_size;
        const double* keys = numbers + lookup_size + 1;
        i64 at = 0;
        for (i64 n_left = lookup_size; n_left > 1; n_left -= n_left >> 1)
            if (keys[at + (n_left >> 1) - 1] < x) at += n_left >> 1;
        return lookup_size && keys[at] == x ? at : lookup_size;
    }
};

struct Chunk {
    const char* base;
    const Column* columns;  // [n_columns]
    const double* constants;
    i64 n_rows;
    int n_columns;

    DEVICE double operator()(i64 row, int j) const {
        const Column& column = columns[j];
        double x = column.convert(base + (column.address + row * column.step));
        if (x == column.null) x = not_a_number();
        for (int k = 0; k < column.n_markers; ++k)
            if (x == constants[column.markers_at + k]) x = not_a_number();
        if (column.lookup == NO_LOOKUP) return x;
        const double* numbers = constants + column.lookup_at;
        return numbers[column.place_of(x, numbers)];
    }
};
