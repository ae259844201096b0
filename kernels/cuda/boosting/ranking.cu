// Sorting queries by score, and LambdaMART's derivatives, as in kernels/cpu/boosting/ranking.py.
// A warp takes a query. It uses shuffles alone: no atomics, no shared memory and no barriers.
#include "../rules/gradient_scales.cuh"

struct QueryRows {
    const i64* starts;  // [n_queries + 1]
    const int* rows;    // [starts[n_queries]]
    i64 n_queries;
};

// A lane takes a row at a time, and counts the rows that come before it. `scores` is
// [rows of the table], and `order` has the shape of `queries.rows`.
KERNEL sort_queries(QueryRows queries, const double* scores, int most, int* order) {
    if (grid_warp() >= queries.n_queries) return;
    const i64 start = queries.starts[grid_warp()];
    const int n = int(queries.starts[grid_warp() + 1] - start);
    if (n > most) return;
    const int* rows = queries.rows + start;
    for (int i = lane(); i - lane() < n; i += 32) {
        const double own = scores[rows[lesser(i, n - 1)]];
        int position = 0;
        for (int first = 0; first < n; first += 32) {
            const double held = scores[rows[lesser(first + lane(), n - 1)]];
            for (int j = first; j < lesser(first + 32, n); ++j) {
                const double other = warp_read(held, j - first);
                position += other > own || (other == own && j < i);
            }
        }
        if (i < n) order[start + position] = rows[i];
    }
}

struct LambdaInputs {
    const double* gains;      // [rows of the table]
    const double* discounts;  // [rows of the longest query]
    int n_top;
};

constexpr double UNIT = 0x1p-30;
constexpr double TO_WHOLE = 0x1.8p52 * UNIT;
constexpr double LEAST_DISTANCE = 0.01;

DEVICE i64 whole(double term) { return float_bits(term + TO_WHOLE) - float_bits(TO_WHOLE); }

// A row of a query, with the sums of the pairs that it has been in.
struct Ranked {
    double score;
    double odds;
    double gain;
    double discount;
    i64 hessian;
    i64 pull;

    DEVICE void take_from_lane(int from) {
        *this = {warp_read(score, from),    warp_read(odds, from),    warp_read(gain, from),
                 warp_read(discount, from), warp_read(hessian, from), warp_read(pull, from)};
    }
};

// Returns the size of the pull. Nothing is added unless `own` has the greater discount.
DEVICE i64 add_pair(Ranked& own, Ranked& other, double least_distance) {
    const double change = (own.gain - other.gain) * greater(own.discount - other.discount, 0.0);
    const double distance = least_distance + absolute(own.score - other.score);
    const double inverse = 1.0 / ((own.odds + other.odds) * distance);
    const double worse = change > 0 ? other.odds : own.odds;
    const double better = change > 0 ? own.odds : other.odds;
    const double term = change * (worse * inverse);
    const i64 hessian = whole(absolute(term) * (better * inverse * distance));
    const i64 pull = whole(term);
    other.hessian += hessian;
    other.pull -= pull;
    own.hessian += hessian;
    own.pull += pull;
    return pull < 0 ? -pull : pull;
}

// Each lane holds one of 32 top rows. Each tile of 32 rows then goes once round the warp, so that
// it meets them all and comes back with its sums. A position always belongs to the same lane, which
// keeps its integer sums in the two outputs until the end. Those are [rows of the table].
KERNEL lambdas(QueryRows ranked, LambdaInputs inputs, const double* scores, double* hessians,
               double* neg_gradients) {
    if (grid_warp() >= ranked.n_queries) return;
    const int* rows = ranked.rows + ranked.starts[grid_warp()];
    const int n = int(ranked.starts[grid_warp() + 1] - ranked.starts[grid_warp()]);
    const int n_top = lesser(inputs.n_top, n);
    const double top = scores[rows[0]];
    const double least_distance = top == scores[rows[n - 1]] ? 1.0 : LEAST_DISTANCE;
    const auto load = [&](int i, int stop, double idle_discount) -> Ranked {
        if (i >= stop) return {top, 1.0, 0.0, idle_discount, 0, 0};
        const double score = scores[rows[i]];
        return {score, portable_exp(score - top), inputs.gains[rows[i]], inputs.discounts[i], 0, 0};
    };
    const auto store = [&](int i, const Ranked& row) {
        if (i >= n) return;
        hessians[rows[i]] = bits_float(float_bits(hessians[rows[i]]) + row.hessian);
        neg_gradients[rows[i]] = bits_float(float_bits(neg_gradients[rows[i]]) + row.pull);
    };

    for (int i = lane(); i < n; i += 32) hessians[rows[i]] = neg_gradients[rows[i]] = 0.0;
    const int n_lanes = lesser(n, 32);  // A short query goes round only its own lanes.
    const int next_lane = (lane() + 1) % n_lanes;
    i64 pulls = 0;
    for (int i = lane(); i - lane() < n_top; i += 32) {
        Ranked own = load(i, n_top, 0.0);
        for (int j = i; j - lane() < n; j += 32) {
            Ranked other = load(j, n, 1.0);
            for (int turn = 0; turn < n_lanes; ++turn) {
                pulls += add_pair(own, other, least_distance);
                other.take_from_lane(next_lane);
            }
            store(j, other);
        }
        store(i, own);
    }
    const double total = 2.0 * UNIT * double(warp_sum(pulls));
    const double factor = UNIT * LOG2_E * portable_log(1.0 + total) / greater(total, UNIT);
    for (int i = lane(); i < n; i += 32) {
        hessians[rows[i]] = factor * double(float_bits(hessians[rows[i]]));
        neg_gradients[rows[i]] = factor * double(float_bits(neg_gradients[rows[i]]));
    }
}
