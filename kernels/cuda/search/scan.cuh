// Finds the best split of one node on one feature, from that feature's histogram. This is
// kernels/cpu/search/scan.py for a warp. Every lane calls each function with the same arguments,
// and gets the same result.
//
// The occupied bins are listed, and sorted if they are categories. Then 32 positions of the list
// are scored at a time, one in each lane, from prefix sums across the lanes.
//
// The loops that sort and record categories take a few turns each. Left rolled, they cut the time
// to compile levels/loop.cu and subtree/block_subtree.cu by a quarter.
#pragma once
#include "scores.cuh"

// One warp's working memory.
struct ScanScratch {
    double* keys;       // [bins]: what categories are sorted by
    Sum* total;         // [width]: the node's totals; only under BY_CLASS
    Sum* running;       // [width]: each present class's weight in the positions scanned so far
    int* classes;       // [width]: the indices, among a bin's sums, of the classes present
    int* level_starts;  // [MAX_LEVELS]: for the counting sort of many categories
    u32* members;       // [set_words]: the left bins of the best categorical split
    u16* order;         // [bins]: the occupied bins
    Sum* histogram;     // [bins, width]: a histogram; only in subtrees
};

// The size of a ScanScratch and the offset of each part. `memory` is null if it is in shared
// memory.
struct ScratchLayout {
    u8* memory;
    i64 bytes;
    int keys;
    int total;
    int running;
    int classes;
    int level_starts;
    int members;
    int order;
    int histogram;

    DEVICE ScanScratch at(u8* base, i64 index) const {
        u8* scratch = base + index * bytes;
        return {(double*)(scratch + keys),      (Sum*)(scratch + total),
                (Sum*)(scratch + running),      (int*)(scratch + classes),
                (int*)(scratch + level_starts), (u32*)(scratch + members),
                (u16*)(scratch + order),        (Sum*)(scratch + histogram)};
    }
};

// Complete `stats` from the class weights in scratch.total.
DEVICE void list_classes(const SplitParams& params, const ScanScratch& scratch, NodeStats& stats) {
    __syncwarp();
    Sum weight = 0;
    stats.n_classes = 0;
    for (int k = 1 + lane(); k - lane() < params.width(); k += 32) {
        const Sum own = k < params.width() ? scratch.total[k] : 0;
        const bool is_present = own > 0 || (params.is_signed && k < params.width());
        const u32 present = warp_ballot(is_present);
        if (is_present) scratch.classes[stats.n_classes + __popc(present & lanes_before())] = k;
        stats.n_classes += __popc(present);
        weight += own;
    }
    stats.weight = warp_sum(weight);
    __syncwarp();
    if (CRITERION == ENTROPY) {
        double terms = 0.0;
        for (int i = 0; i < stats.n_classes; ++i)
            terms += x_log_x(scratch.total[scratch.classes[i]]);
        stats.information = x_log_x(stats.weight) - terms;
    }
}

struct Cut {
    double score = NO_SCORE;
    int code = 0;  // 4 * position + 2 * (missing goes left) + (missing would by default)

    DEVICE int position() const { return code >> 2; }
    DEVICE bool takes_missing() const { return code & 2; }
    DEVICE bool default_left() const { return code & 1; }

    DEVICE void improve(const Cut& other) {
        if (other.score > score || (other.score == score && other.code < code)) *this = other;
    }
};

DEVICE Cut warp_best(Cut cut) {
    for (int step = 16; step; step >>= 1)
        cut.improve({__shfl_xor_sync(ALL_LANES, cut.score, step),
                     __shfl_xor_sync(ALL_LANES, cut.code, step)});
    return cut;
}

template <class BinSum> struct Scan {
    const BinnedView& table;
    const SplitParams& params;
    const NodeStats& stats;
    const ScanScratch& scratch;
    const BinSum* histogram;  // [bins + 1, width]
    int feature;
    int n = 0;           // occupied bins
    int drawn_bin = -1;  // of a random numeric cut

    // Afterwards the winner's left bins are the first of scratch.order.
    DEVICE Cut search(u64 key) {
        const int missing = table.n_bins[feature];
        list_bins(missing);
        if (n < 2) return {};
        const int n_real = n - (scratch.order[n - 1] == missing);
        const bool categorical = table.is_categorical(feature);
        const bool corrected = is_corrected(params, table, feature);
        const bool by_share = categorical && !corrected && !params.random_cuts;
        const bool many = params.width() != 3;
        if (by_share && many && n_real <= ALL_SUBSETS_UP_TO) return best_subset();

        int first = 0;
        int stop = n - 1;
        if (params.random_cuts) {
            const u64 bits = random_bits(key, FIRST_CUT + feature);
            first = corrected ? below(bits, n - 1) : random_position(bits, categorical, n_real);
            stop = first + 1;
        }
        // Each pass tries one class's order of the categories, or one side for the missing values.
        // Many categories are tried by their codes, except in boosting, and then by their means.
        int n_passes = corrected || (!categorical && n_real < n) ? 2 : 1;
        int best_pass = 0;
        if (by_share && many) n_passes = stats.n_classes;
        Cut best;
        for (int pass = corrected && CRITERION == NEWTON; pass < n_passes; ++pass) {
            if (by_share) sort_by_share(many ? scratch.classes[pass] : int(VALUE));
            const bool by_mean = corrected && pass;
            const double share = by_mean ? rate_categories() : 1.0;
            if (share == 0) return best;
            if (by_mean) sort_by_levels();
            const bool side = !categorical && pass;
            Cut cut = best_prefix(first, stop, side ? bin_stats(missing) : nullptr);
            if (by_mean) cut.score = corrected_score(stats, cut.score, share);
            if (!categorical) {
                best.improve(cut);
            } else if (cut.score > best.score) {
                best = cut;
                best_pass = pass;
            }
        }
        if (by_share && best_pass != n_passes - 1) sort_by_share(scratch.classes[best_pass]);
        if (corrected && best_pass == 0) list_bins(missing);
        return best;
    }

    // The split that `search` found, with its score in place of the gain. A set goes to `members`.
    DEVICE Split record(const Cut& cut, u32* members) const {
        const int missing = table.n_bins[feature];
        const int n_left = cut.position() + 1;
        const bool missing_left =
            bin_stats(missing)[COUNT] ? cut.takes_missing() : cut.default_left();
        Split split = {cut.score, feature, 0, 0, 0, 0, missing_left};
        if (!table.is_categorical(feature)) {
            split.threshold_bin = drawn_bin >= 0 ? drawn_bin : scratch.order[n_left - 1];
            split.next_bin = drawn_bin >= 0 ? drawn_bin + 1 : scratch.order[n_left];
            return split;
        }
        bool listed = false;
#pragma unroll 1
        for (int i = lane(); i < n_left; i += 32) listed |= scratch.order[i] == missing;
        split.missing_left |= warp_any(listed);
#pragma unroll 1
        for (int word = 0; word < table.set_words; ++word) {  // absent bins go with missing
            const int bin = 32 * word + lane();
            const u32 absent = warp_ballot(bin <= missing && bin_stats(bin)[COUNT] == 0);
            if (lane() == 0) members[word] = split.missing_left ? absent : 0;
        }
        __syncwarp();
#pragma unroll 1
        for (int i = lane(); i < n_left; i += 32)
            atomicOr(members + (scratch.order[i] >> 5), 1u << (scratch.order[i] & 31));
        return split;
    }

    DEVICE const BinSum* bin_stats(int bin) const { return histogram + i64(bin) * params.width(); }

    DEVICE Sum weight_of(const BinSum* of) const {
        if (!BY_CLASS) return Sum(of[WEIGHT]);
        Sum weight = 0;
        for (int i = 0; i < stats.n_classes; ++i) weight += Sum(of[scratch.classes[i]]);
        return weight;
    }

    DEVICE void list_bins(int missing) {
        n = 0;
        __syncwarp();
        for (int bin = lane(); bin - lane() <= missing; bin += 32) {
            const bool occupied = bin <= missing && bin_stats(bin)[COUNT] > 0;
            const u32 all = warp_ballot(occupied);
            if (occupied) scratch.order[n + __popc(all & lanes_before())] = u16(bin);
            n += __popc(all);
        }
        __syncwarp();
    }

    // The best of positions first..stop - 1, with the bin `extra`, if any, on the left.
    DEVICE Cut best_prefix(int first, int stop, const BinSum* extra) const {
        int rows = extra ? int(extra[COUNT]) : 0;
        Sum weight = extra ? weight_of(extra) : 0;
        constexpr bool SUMS_VALUES = !BY_CLASS || LIMITS_VALUES;
        const int direction = direction_of(params, feature);
        Sum value = SUMS_VALUES && extra ? Sum(extra[VALUE]) : 0;
        Cut best;
        for (int position = lane(); position - lane() < stop; position += 32) {
            const bool inside = position < stop;
            const BinSum* own = bin_stats(inside ? scratch.order[position] : 0);
            rows = warp_read(rows, 31) + warp_prefix(inside ? int(own[COUNT]) : 0);
            weight = warp_read(weight, 31) + warp_prefix(inside ? weight_of(own) : 0);
            if (SUMS_VALUES)
                value = warp_read(value, 31) + warp_prefix(inside ? Sum(own[VALUE]) : 0);
            const bool allowed =
                inside && position >= first && is_allowed(params, stats, rows, weight) &&
                (CRITERION == NEWTON || keeps_order(stats, direction, weight, value));
            ClassScore classes(stats, weight);
            for (int i = 0; BY_CLASS && i < stats.n_classes; ++i) {
                const int k = scratch.classes[i];
                Sum left = inside ? Sum(own[k]) : 0;
                if (lane() == 0) left += position ? scratch.running[i] : extra ? Sum(extra[k]) : 0;
                left = warp_prefix(left);
                const Sum carried = warp_read(left, 31);
                if (lane() == 0) scratch.running[i] = carried;
                if (allowed) classes.add(left, scratch.total[k]);
            }
            if (allowed)
                best.improve({BY_CLASS ? classes.result(stats)
                                       : pair_score(stats, weight, value, direction),
                              4 * position + (extra ? 2 : 0) +
                                  missing_goes_left(params, stats, rows, weight)});
        }
        return warp_best(best);
    }

    DEVICE Sum subset_sum(u32 subset, int k) const {
        Sum sum = 0;
        for (; subset; subset &= subset - 1)
            sum += Sum(bin_stats(scratch.order[first_lane(subset)])[k]);
        return sum;
    }

    // A lane tries a subset at a time. The last bin stays on the right.
    DEVICE Cut best_subset() const {
        Cut best;
        for (int subset = 1 + lane(); subset < 1 << (n - 1); subset += 32) {
            const int rows = int(subset_sum(subset, COUNT));
            Sum weight = 0;
            for (int i = 0; i < stats.n_classes; ++i)
                weight += subset_sum(subset, scratch.classes[i]);
            if (!is_allowed(params, stats, rows, weight)) continue;
            ClassScore classes(stats, weight);
            for (int i = 0; i < stats.n_classes; ++i)
                classes.add(subset_sum(subset, scratch.classes[i]),
                            scratch.total[scratch.classes[i]]);
            best.improve({classes.result(stats),
                          4 * subset + missing_goes_left(params, stats, rows, weight)});
        }
        best = warp_best(best);
        if (best.score < 0) return best;
        const u32 left = best.position();
        const int n_left = __popc(left);
        const int before = __popc(left & lanes_before());
        const u16 bin = lane() < n ? scratch.order[lane()] : 0;
        __syncwarp();
        if (lane() < n) scratch.order[left >> lane() & 1 ? before : n_left + lane() - before] = bin;
        __syncwarp();
        return {best.score, 4 * (n_left - 1) + best.default_left()};
    }

    DEVICE int random_position(u64 bits, bool categorical, int n_real) {
        if (categorical) {
#pragma unroll 1
            for (int i = lane(); i < n; i += 32)
                scratch.keys[scratch.order[i]] = unit_interval(random_bits(bits, scratch.order[i]));
            sort_by_keys();
            return int(below(bits, n - 1));
        }
        if (n_real < 2) return 0;
        drawn_bin = random_bin(table, feature, scratch.order[0], scratch.order[n_real - 1], bits);
        int n_left = 0;
#pragma unroll 1
        for (int i = lane(); i < n_real; i += 32) n_left += scratch.order[i] <= drawn_bin;
        return warp_sum(n_left) - 1;
    }

    // Order categories by their sum `k` per unit of weight.
    DEVICE void sort_by_share(int k) const {
#pragma unroll 1
        for (int i = lane(); i < n; i += 32) {
            const BinSum* own = bin_stats(scratch.order[i]);
            scratch.keys[scratch.order[i]] = category_key(Sum(own[k]), weight_of(own), stats.l2);
        }
        sort_by_keys();
    }

    // Write the categories' keys for their sum `k`. Returns their spread, and that of noise alone.
    DEVICE i64 write_keys(int k, i64& expected) const {
        const Sum node_value = BY_CLASS ? scratch.total[k] : stats.value;
        i64 spread = 0;
        expected = 0;
        for (int i = lane(); i < n; i += 32) {
            const BinSum* own = bin_stats(scratch.order[i]);
            const CategoryTerms terms(params, stats, node_value, weight_of(own), Sum(own[k]));
            scratch.keys[scratch.order[i]] = terms.key;
            spread += terms.spread;
            expected += terms.expected;
        }
        expected = warp_sum(expected);
        return warp_sum(spread);
    }

    // Write the keys of many categories, and return the share of its gain that a cut in them keeps.
    // With over two classes, a last pass writes those of the class in which they differ most.
    DEVICE double rate_categories() const {
        const int n_classes = params.width() > 3 ? stats.n_classes : 0;
        int widest = VALUE;
        i64 widest_spread = -1;
        i64 expected;
        double spread = 0.0;
        for (int i = 0; i <= n_classes; ++i) {
            const int k = i < n_classes ? scratch.classes[i] : widest;
            const i64 own = write_keys(k, expected);
            if (i < n_classes || n_classes == 0) spread += double(own);
            if (own > widest_spread) widest = k;
            widest_spread = greater(widest_spread, own);
        }
        return kept_share(stats, spread, expected, n);
    }

    // Round the keys to levels, and sort by those. Over 32 categories take a counting sort, which
    // keeps the order of the codes within a level.
    DEVICE void sort_by_levels() const {
        __syncwarp();
        double low = scratch.keys[scratch.order[0]];
        double high = low;
        for (int i = lane(); i < n; i += 32) {
            low = lesser(low, scratch.keys[scratch.order[i]]);
            high = greater(high, scratch.keys[scratch.order[i]]);
        }
        low = -warp_max(-low);
        high = warp_max(high);
        int* starts = scratch.level_starts;
        for (int level = lane(); level < MAX_LEVELS; level += 32) starts[level] = 0;
        __syncwarp();
        for (int i = lane(); i < n; i += 32) {
            const int level = level_of(scratch.keys[scratch.order[i]], low, high, n);
            scratch.keys[scratch.order[i]] = level;
            atomicAdd(starts + level, 1);
        }
        if (n <= 32) return sort_by_keys();
        __syncwarp();
        for (int level = lane(), end = 0; level < MAX_LEVELS; level += 32) {
            end = warp_read(end, 31) + warp_prefix(starts[level]);
            starts[level] = end - starts[level];
        }
        const int missing = table.n_bins[feature];
        for (int bin = lane(); bin - lane() <= missing; bin += 32) {
            __syncwarp();
            const bool occupied = bin <= missing && bin_stats(bin)[COUNT] > 0;
            const int level = occupied ? int(scratch.keys[bin]) : -1;
            const u32 alike = __match_any_sync(ALL_LANES, level);
            const int start = occupied ? starts[level] : 0;
            __syncwarp();
            if (occupied) scratch.order[start + __popc(alike & lanes_before())] = u16(bin);
            if (occupied && lane() == first_lane(alike)) starts[level] = start + __popc(alike);
        }
        __syncwarp();
    }

    // A bitonic network whose comparisons all point the same way, so `n` need not be padded.
    DEVICE void sort_by_keys() const {
        __syncwarp();
        for (int run = 1; run < n; run *= 2)
            for (int step = run; step; step >>= 1) {
#pragma unroll 1
                for (int i = lane(); i < n; i += 32) {
                    const int j = i ^ (step == run ? 2 * run - 1 : step);
                    if (j < i || j >= n) continue;
                    const u16 a = scratch.order[i];
                    const u16 b = scratch.order[j];
                    if (scratch.keys[b] < scratch.keys[a] ||
                        (scratch.keys[b] == scratch.keys[a] && b < a)) {
                        scratch.order[i] = b;
                        scratch.order[j] = a;
                    }
                }
                __syncwarp();
            }
    }
};
