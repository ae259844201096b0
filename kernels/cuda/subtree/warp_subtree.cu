// Grows the subtrees of nodes of up to 32 rows. A warp finishes one at a time, with a row in each
// lane. The warps of a block share nothing.
//
// There is no histogram. A node is a mask of lanes, and the warp grows all the nodes of a level
// at once, each lane working for its own. A lane scores the cut at its own bin; ballots tell it
// which rows of its node would go left.
//
//   lane     0  1  2  3  4  5        two nodes, 0b001011 and 0b110100
//   bin      7  2  9  5  1  4        each of its own node's feature
//   left     0b001011 for lane 0, 0b000010 for lane 1, 0b110000 for lane 5, ...
//
// Categories are put in order first, and a category's position then stands for its bin; so this
// kernel does not serve the search over many classes' orders. Under GINI and ENTROPY the lanes
// are in the order of their classes.
#include "raw_trees.cuh"

// The lanes whose bin is at most this lane's `limit`, by a ballot for each bit.
DEVICE u32 lanes_up_to(int bin, int limit) {
    u32 lanes = ALL_LANES;
#pragma unroll
    for (int bit = 0; bit < 8 * int(sizeof(Bin)); ++bit) {
        const u32 zeros = ~warp_ballot(bin >> bit & 1);
        lanes = limit >> bit & 1 ? lanes | zeros : lanes & zeros;
    }
    return lanes;
}

// Marks a cut of many categories in the order of their means. A cut by their codes wins a tie.
constexpr int BY_MEANS = 1 << 20;

struct SplitCandidate {
    double score = NO_SCORE;
    int turn = 0;
    int cut = 0;  // 2 * the last position on the left + (missing goes left), and any BY_MEANS

    DEVICE void improve(const SplitCandidate& other) {
        const bool earlier = other.turn < turn || (other.turn == turn && other.cut < cut);
        if (other.score > score || (other.score == score && earlier)) *this = other;
    }
};

// What a lane finds in one feature.
struct LaneFeature {
    int feature;
    int bin;
    bool categorical;
    bool corrected;    // whether it has many categories
    u32 missing;       // the node's lanes in the missing bin
    int place;         // the bin, or the position of the category among the node's
    int n_categories;  // in the node
};

// One lane's row and node. Every lane calls each function, even one whose node is finished.
struct Lane {
    const BinnedView& table;
    const SplitParams& params;
    const Node& root;
    u32 row;
    Pair pair;
    u32 peers;  // the lanes of its node; 0 once it is a leaf
    u64 key;
    int largest = 0;  // of the level's nodes, in rows
    NodeStats stats = {};

    // Call `visit(lane, counts)` for each of `lanes`, ascending. All lanes make as many calls as
    // the largest node needs, so that `visit` may shuffle; `counts` is false in the extra ones.
    template <class Visit> DEVICE void each(u32 lanes, Visit visit) const {
        for (int i = 0; i < largest; ++i, lanes &= lanes - 1)
            visit(lanes ? first_lane(lanes) : 0, lanes != 0);
    }

    template <class Total = Sum, class T> DEVICE Total sum(u32 lanes, T x) const {
        Total total = 0;
        each(lanes, [&](int from, bool counts) {
            const T other = warp_read(x, from);
            if (counts) total += other;
        });
        return total;
    }

    template <class T> DEVICE T least(u32 lanes, T x, T result) const {
        each(lanes, [&](int from, bool counts) {
            const T other = warp_read(x, from);
            if (counts) result = lesser(result, other);
        });
        return result;
    }

    // Call `visit(weight among left, weight)` for each of the node's classes, ascending.
    template <class Visit> DEVICE void each_class(u32 left, Visit visit) const {
        int current = -1;
        Sum on_left = 0;
        Sum total = 0;
        each(peers, [&](int from, bool counts) {
            const Sum weight = warp_read(pair.weight, from);
            const int k = warp_read(int(pair.value), from);
            if (!counts) return;
            if (k != current && total) {
                visit(on_left, total);
                on_left = 0;
                total = 0;
            }
            current = k;
            total += weight;
            if (left >> from & 1) on_left += weight;
        });
        if (total) visit(on_left, total);
    }

    DEVICE void describe_node() {
        largest = warp_max(__popc(peers));
        stats = {__popc(peers), sum(peers, pair.weight), 0, 0, 0.0, root.min_weight, root.l2};
        if (!BY_CLASS) {
            stats.value = sum(peers, pair.value);
            return;
        }
        double terms = 0.0;
        each_class(0, [&](Sum, Sum total) {
            ++stats.n_classes;
            if (CRITERION == ENTROPY) terms += x_log_x(total);
        });
        if (CRITERION == ENTROPY) stats.information = x_log_x(stats.weight) - terms;
    }

    // With two classes, a row's value is its weight if it is of the second.
    DEVICE Sum own_value() const { return BY_CLASS ? pair.value * pair.weight : pair.value; }

    DEVICE void find_noise() {
        stats.value = sum(peers, own_value());
        Squares own;
        Deviations<Sum>(params, stats.rows, stats.weight, stats.value, nullptr).add(pair, own);
        const Squares squares = {sum<i64>(peers, own.whole), sum<i64>(peers, own.fraction)};
        stats.noise = noise_of(params, stats, squares);
    }

    DEVICE int leader() const { return peers ? first_lane(peers) : 0; }

    DEVICE double uniform_target(double target) const {
        if (!REGRESSION) return not_a_number();
        const double first = warp_read(target, leader());
        return warp_ballot(target != first) & peers ? not_a_number() : first + 0.0;
    }

    DEVICE double score(u32 left) const {
        const Sum weight = sum(left, pair.weight);
        const bool allowed = is_allowed(params, stats, __popc(left), weight);
        if (!BY_CLASS) {
            const Sum value = sum(left, pair.value);
            return allowed ? pair_score(stats, weight, value) : NO_SCORE;
        }
        ClassScore classes(stats, weight);
        each_class(left, [&](Sum on_left, Sum total) { classes.add(on_left, total); });
        return allowed ? classes.result(stats) : NO_SCORE;
    }

    DEVICE LaneFeature read(int turn) const {
        const int feature = table.candidate(
            root.tree, feature_at_turn(params.shuffle_features, key, turn, table.n_candidates));
        const int bin = table.by_row[i64(row) * table.row_length + feature];
        const bool categorical = table.set_words && table.is_categorical(feature);
        const u32 missing = warp_ballot(bin == table.n_bins[feature]) & peers;
        const bool corrected = is_corrected(params, table, feature);
        LaneFeature found = {feature, bin, categorical, corrected, missing, bin, 0};
        if (HAS_CATEGORIES && table.set_words && warp_any(categorical)) order_categories(found);
        return found;
    }

    DEVICE u32 same_bin(const LaneFeature& found) const {
        return __match_any_sync(ALL_LANES, found.bin) & peers;
    }

    // One lane for each of the node's categories.
    DEVICE u32 firsts_of(u32 alike) const {
        return warp_ballot(lane() == first_lane(alike)) & peers;
    }

    // The position of this lane's category, by its key and then by its code.
    template <class T> DEVICE int position_of(T own, int own_bin, u32 firsts) const {
        int position = 0;
        each(firsts, [&](int from, bool counts) {
            const T other = warp_read(own, from);
            const int bin = warp_read(own_bin, from);
            position += counts && (other < own || (other == own && bin < own_bin));
        });
        return position;
    }

    // Sort few categories by a random key or the mean value, and many by their codes. Missing
    // counts as a category.
    DEVICE void order_categories(LaneFeature& found) const {
        const u32 alike = same_bin(found);
        const u32 firsts = firsts_of(alike);
        double own;
        if (params.random_cuts) {
            own = unit_interval(random_bits(cut_bits(found), found.bin));
        } else {
            const Sum value = sum(alike, own_value());
            own = category_key(value, sum(alike, pair.weight), stats.l2);
        }
        const int position = position_of(found.corrected ? 0.0 : own, found.bin, firsts);
        found.n_categories = __popc(firsts);
        if (found.categorical) found.place = position;
    }

    // Sort many categories by their smoothed means. Returns the share of its gain that a cut keeps.
    DEVICE double order_by_means(LaneFeature& found) const {
        const u32 alike = same_bin(found);
        const u32 firsts = firsts_of(alike);
        const Sum weight = sum(alike, pair.weight);
        const CategoryTerms terms(params, stats, stats.value, weight, sum(alike, own_value()));
        const double low = least(firsts, terms.key, terms.key);
        const double high = -least(firsts, -terms.key, -terms.key);
        const int level = level_of(terms.key, low, high, found.n_categories);
        const int position = position_of(level, found.bin, firsts);
        if (found.corrected) found.place = position;
        const i64 spread = sum<i64>(firsts, terms.spread);
        const i64 expected = sum<i64>(firsts, terms.expected);
        const double share = kept_share(stats, double(spread), expected, found.n_categories);
        return found.corrected ? share : 0.0;
    }

    // This lane's cut in that order, if it is the node's best. Scores are compared before they are
    // corrected, since rounding could make two of them equal.
    DEVICE SplitCandidate cut_by_means(LaneFeature found, int turn, int drawn_limit) const {
        const double share = order_by_means(found);
        const int limit = params.random_cuts ? drawn_limit : found.place;
        const double own = score(lanes_up_to(found.place, limit) & peers);
        const bool is_best = own == -least(peers, -own, -own);
        const bool counts = is_best && share > 0;
        return {counts ? corrected_score(stats, own, share) : NO_SCORE, turn, BY_MEANS + 2 * limit};
    }

    DEVICE u64 cut_bits(const LaneFeature& found) const {
        return random_bits(key, FIRST_CUT + found.feature);
    }

    // The last position on the left of the node's random cut.
    DEVICE int random_limit(const LaneFeature& found) const {
        const u32 real = peers & ~found.missing;
        const int low = least(real, found.bin, table.histogram_length);
        const int high = -least(real, -found.bin, 0);
        const u64 bits = cut_bits(found);
        if (found.categorical) return int(below(bits, greater(found.n_categories - 1, 0)));
        return low < high ? random_bin(table, found.feature, low, high, bits) : high;
    }

    // Search feature batches until one has a split. The lanes of a node get the same choice.
    DEVICE SplitCandidate search(bool searching) const {
        SplitCandidate own;
        for (int turn = 0; warp_any(searching); ++turn) {
            const LaneFeature found = read(turn);
            const int limit = params.random_cuts ? random_limit(found) : found.place;
            const u32 left = lanes_up_to(found.place, limit) & peers;
            const u32 missing = found.categorical ? 0 : found.missing;
            const int n_sides = warp_any(missing != 0) ? 2 : 1;
#pragma unroll 1
            for (int side = 0; side < n_sides; ++side) {
                const SplitCandidate candidate = {score(side ? left | missing : left), turn,
                                                  2 * limit + side};
                if (searching) own.improve(candidate);
            }
            if (params.corrects_gains() && warp_any(searching && found.corrected)) {
                const SplitCandidate candidate = cut_by_means(found, turn, limit);
                if (searching) own.improve(candidate);
            }
            if ((turn + 1) % params.max_features == 0 && warp_ballot(own.score >= 0) & peers)
                searching = false;
            if (turn + 1 == table.n_candidates) break;
        }
        SplitCandidate best;
        each(peers, [&](int from, bool counts) {
            const SplitCandidate other = {warp_read(own.score, from), warp_read(own.turn, from),
                                          warp_read(own.cut, from)};
            if (counts) best.improve(other);
        });
        return best;
    }

    // The split that `candidate` stands for, and the lanes that it sends left.
    DEVICE Split record(const SplitCandidate& candidate, const LaneFeature& found,
                        u32& left) const {
        const int low = (candidate.cut & ~BY_MEANS) >> 1;
        const int missing_bin = table.n_bins[found.feature];
        left = (warp_ballot(found.place <= low) & peers) | (candidate.cut & 1 ? found.missing : 0);
        const int next = least(peers & ~left, found.bin, missing_bin);
        const bool default_left =
            missing_goes_left(params, stats, __popc(left), sum(left, pair.weight));
        const bool missing_left = found.missing ? found.missing & left : default_left;
        Split split = {gain_of(stats, candidate.score), found.feature, 0, 0, 0, 0, missing_left};
        if (!found.categorical) {
            split.threshold_bin = low;
            split.next_bin = params.random_cuts && next != missing_bin ? low + 1 : next;
        }
        return split;
    }

    // All bins start on the side of the missing values; then the lanes of the other side move
    // theirs. `members` is zero at first, or null if this lane's node has no set to record.
    DEVICE void record_set(const LaneFeature& found, bool missing_left, bool goes_left,
                           u32* members) const {
        if (members && missing_left && lane() == leader())
            for (int word = 0, n = table.n_bins[found.feature] + 1; n > 0; ++word, n -= 32)
                members[word] = n < 32 ? (1u << n) - 1 : ~0u;
        __syncwarp();
        if (!members || goes_left == missing_left) return;
        const u32 bit = 1u << (found.bin & 31);
        if (goes_left)
            atomicOr(members + (found.bin >> 5), bit);
        else
            atomicAnd(members + (found.bin >> 5), ~bit);
    }
};

// Which of the subtree's rows this lane takes.
DEVICE int position_of_lane(const RowBuffers& buffers, const WarpSubtree& warp_subtree) {
    const int own = lesser(lane(), warp_subtree.size - 1);
    if (!BY_CLASS) return own;
    const int k = int(buffers.row_stats[warp_subtree.first + own].value);
    int place = 0;
    int position = own;
    for (int i = 0; i < warp_subtree.size; ++i) {
        const int other = warp_read(k, i);
        place += other < k || (other == k && i < own);
    }
    for (int i = 0; i < warp_subtree.size; ++i)
        if (warp_read(place, i) == lane()) position = i;
    return position;
}

KERNEL grow_warp_subtrees(BinnedView table, SplitParams params, RowBuffers buffers,
                          RawTrees raw_trees) {
    const int n_warp_subtrees = raw_trees.counts[N_WARP_SUBTREES];
    for (i64 i = grid_warp(); i < n_warp_subtrees; i += grid_warps()) {
        const WarpSubtree warp_subtree = raw_trees.warp_subtrees[i];
        const i64 position = warp_subtree.first + position_of_lane(buffers, warp_subtree);
        const u32 peers = lane() < warp_subtree.size ? ALL_LANES >> (32 - warp_subtree.size) : 0;
        Lane self = {table,
                     params,
                     raw_trees.roots[warp_subtree.root],
                     buffers.row_indices[position],
                     buffers.row_stats[position],
                     peers,
                     warp_subtree.key};
        const double own_target = REGRESSION ? table.targets[self.row] : 0.0;
        int* link = warp_subtree.link;

        for (int depth = warp_subtree.depth; warp_any(self.peers != 0); ++depth) {
            self.describe_node();
            if (params.corrects_gains()) self.find_noise();
            const double target = self.uniform_target(own_target);
            const bool open =
                self.peers && target != target && may_split(params, self.stats, depth);
            const SplitCandidate candidate = self.search(open);
            LaneFeature found = self.read(candidate.turn);
            found.corrected = candidate.cut & BY_MEANS;
            if (params.corrects_gains() && warp_any(found.corrected)) self.order_by_means(found);
            u32 left;
            const Split split = self.record(candidate, found, left);
            const bool goes_left = left >> lane() & 1;
            const bool splits = split.gain >= 0 && split.gain >= self.root.min_gain;
            int at = 0;
            if (self.peers && lane() == self.leader())
                at = splits ? raw_trees.add_split(split, link)
                            : raw_trees.add_leaf(params, self.stats, target, link);
            at = warp_read(at, self.leader());
            __syncwarp();
            u32* members = splits && found.categorical ? raw_trees.set(table, at) : nullptr;
            self.record_set(found, split.missing_left, goes_left, members);
            if (splits) {
                self.peers &= goes_left ? left : ~left;
                self.key = random_bits(self.key, goes_left ? LEFT_CHILD : RIGHT_CHILD);
                link = goes_left ? &raw_trees.splits[at].left : &raw_trees.splits[at].right;
            } else if (self.peers) {
                i64* bin_stats = raw_trees.leaves + i64(at) * params.width();
                if (BY_CLASS) add_global(bin_stats + 1 + self.pair.value, self.pair.weight);
                self.peers = 0;
            }
        }
    }
}
