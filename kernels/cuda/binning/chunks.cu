// Turning a chunk of a raw table into the matrix of type REAL that prediction takes.
#include "chunks.cuh"
#include "../threads.cuh"

DEVICE void store(double* to, double x) { *to = x; }
DEVICE void store(float* to, double x) { *to = narrow(x); }

// A thread takes a row, and the blocks along y share the columns. `floats` is [columns, rows].
KERNEL write_floats(Chunk chunk, REAL* floats) {
    const i64 row = grid_thread();
    if (row >= chunk.n_rows) return;
    for (int j = blockIdx.y; j < chunk.n_columns; j += gridDim.y)
        store(floats + j * chunk.n_rows + row, chunk(row, j));
}
