// Nodes of up to 32 entries, each finished by one warp with an entry in each lane.
//
// There is no histogram. A node is a mask of lanes, and the warp grows all the nodes of a level
// at once, each lane working for its own. A lane scores the cut at its own bin; ballots tell it
// which of its peers would go left.
//
//   lane     0  1  2  3  4  5        two nodes, 0b001011 and 0b110100
//   bin      7  2  9  5  1  4        each of its own node's feature
//   left     0b001011 for lane 0, 0b000010 for lane 1, 0b110000 for lane 5, ...
//
// Categories are put in order first, and a category's position then stands for its bin; so this
// kernel does not serve the search over many classes' orders. Under GINI and ENTROPY the lanes
// are in the order of their classes.
#include "grown.cuh"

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

struct Choice {
    double score = NO_SCORE;
    int rank = 0;
    int cut = 0;  // 2 * the last place on the left + (missing goes left)

    DEVICE void improve(const Choice& other) {
        const bool earlier = other.rank < rank || (other.rank == rank && other.cut < cut);
        if (other.score > score || (other.score == score && earlier)) *this = other;
    }
};

// What a lane finds in one feature.
struct Reading {
    int feature, bin;
    bool categorical;
    u32 missing;       // the node's lanes in the missing bin
    int place;         // the bin, or the position of the category among the node's
    int n_categories;  // in the node
};

// One lane's entry and node. Every lane calls each function, even one whose node is finished.
struct Lane {
    const Table& table;
    const Rules& rules;
    const Node& root;
    u32 row;
    Pair pair;
    u32 peers;  // the node; 0 once it is a leaf
    u64 key;
    int largest = 0;  // of the level's nodes, in entries
    Parent parent = {};

    // Call `visit(lane, counts)` for each of `lanes`, ascending. All lanes make as many calls as
    // the largest node needs, so that `visit` may shuffle; `counts` is false in the extra ones.
    template <class Visit> DEVICE void each(u32 lanes, Visit visit) const {
        for (int i = 0; i < largest; ++i, lanes &= lanes - 1)
            visit(lanes ? first_lane(lanes) : 0, lanes != 0);
    }

    template <class T> DEVICE Sum sum(u32 lanes, T x) const {
        Sum total = 0;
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
        Sum on_left = 0, total = 0;
        each(peers, [&](int from, bool counts) {
            const Sum weight = warp_read(pair.weight, from);
            const int k = warp_read(int(pair.value), from);
            if (!counts) return;
            if (k != current && total) {
                visit(on_left, total);
                on_left = total = 0;
            }
            current = k;
            total += weight;
            if (left >> from & 1) on_left += weight;
        });
        if (total) visit(on_left, total);
    }

    DEVICE void describe() {
        largest = warp_max(__popc(peers));
        parent = {__popc(peers), sum(peers, pair.weight), 0, 0, 0.0, root.min_weight, root.l2};
        if (PAIRED) {
            parent.value = sum(peers, pair.value);
            return;
        }
        double terms = 0.0;
        each_class(0, [&](Sum, Sum total) {
            ++parent.n_classes;
            if (CRITERION == ENTROPY) terms += x_log_x(total);
        });
        if (CRITERION == ENTROPY) parent.information = x_log_x(parent.weight) - terms;
    }

    DEVICE int leader() const { return peers ? first_lane(peers) : 0; }

    DEVICE double uniform_target(double target) const {
        if (CRITERION != SQUARED_ERROR) return not_a_number();
        const double first = warp_read(target, leader());
        return warp_ballot(target != first) & peers ? not_a_number() : first + 0.0;
    }

    DEVICE double score(u32 left) const {
        const Sum weight = sum(left, pair.weight);
        const bool allowed = is_allowed(rules, parent, __popc(left), weight);
        if (PAIRED) {
            const Sum value = sum(left, pair.value);
            return allowed ? pair_score(parent, weight, value) : NO_SCORE;
        }
        ClassScore classes(parent, weight);
        each_class(left, [&](Sum on_left, Sum total) { classes.add(on_left, total); });
        return allowed ? classes.result(parent) : NO_SCORE;
    }

    DEVICE Reading read(int rank) const {
        const int feature = table.candidate(root.tree, ranked(table, rules, key, rank));
        const int bin = table.by_row[i64(row) * table.row_length + feature];
        const bool categorical = table.set_words && table.categorical[feature];
        const u32 missing = warp_ballot(bin == table.n_bins[feature]) & peers;
        Reading reading = {feature, bin, categorical, missing, bin, 0};
        if (table.set_words && warp_any(categorical)) order_categories(reading);
        return reading;
    }

    // By a random key or the mean value, then by number. Missing counts as a category.
    DEVICE void order_categories(Reading& reading) const {
        const u32 alike = __match_any_sync(ALL_LANES, reading.bin) & peers;
        const u32 firsts = warp_ballot(lane() == first_lane(alike)) & peers;
        double own;
        if (rules.random_cuts) {
            own = unit_interval(random_bits(cut_bits(reading), reading.bin));
        } else {
            const Sum value = sum(alike, PAIRED ? pair.value : pair.value * pair.weight);
            own = double(value) / (double(sum(alike, pair.weight)) + parent.l2);
        }
        int position = 0;
        each(firsts, [&](int from, bool counts) {
            const double other = warp_read(own, from);
            const int bin = warp_read(reading.bin, from);
            position += counts && (other < own || (other == own && bin < reading.bin));
        });
        reading.n_categories = __popc(firsts);
        if (reading.categorical) reading.place = position;
    }

    DEVICE u64 cut_bits(const Reading& reading) const {
        return random_bits(key, FIRST_CUT + reading.feature);
    }

    // The last place on the left of the node's random cut.
    DEVICE int random_limit(const Reading& reading) const {
        const u32 real = peers & ~reading.missing;
        const int low = least(real, reading.bin, table.n_cells);
        const int high = -least(real, -reading.bin, 0);
        const u64 bits = cut_bits(reading);
        if (reading.categorical) return int(below(bits, greater(reading.n_categories - 1, 0)));
        return low < high ? random_bin(table, reading.feature, low, high, bits) : high;
    }

    // Search lots of features until one splits. The lanes of a node get the same choice.
    DEVICE Choice search(bool searching) const {
        Choice own;
        for (int rank = 0; warp_any(searching); ++rank) {
            const Reading reading = read(rank);
            const int limit = rules.random_cuts ? random_limit(reading) : reading.place;
            const u32 left = lanes_up_to(reading.place, limit) & peers;
            const u32 missing = reading.categorical ? 0 : reading.missing;
            const int n_sides = warp_any(missing != 0) ? 2 : 1;
#pragma unroll 1
            for (int side = 0; side < n_sides; ++side) {
                const Choice choice = {score(side ? left | missing : left), rank, 2 * limit + side};
                if (searching) own.improve(choice);
            }
            if ((rank + 1) % rules.n_drawn == 0 && warp_ballot(own.score >= 0) & peers)
                searching = false;
            if (rank + 1 == table.n_candidates) break;
        }
        Choice best;
        each(peers, [&](int from, bool counts) {
            const Choice other = {warp_read(own.score, from), warp_read(own.rank, from),
                                  warp_read(own.cut, from)};
            if (counts) best.improve(other);
        });
        return best;
    }

    // The split that `choice` stands for, and the lanes that it sends left.
    DEVICE Split record(const Choice& choice, const Reading& reading, u32& left) const {
        const int low = choice.cut >> 1, missing_bin = table.n_bins[reading.feature];
        left = (warp_ballot(reading.place <= low) & peers) | (choice.cut & 1 ? reading.missing : 0);
        const int next = least(peers & ~left, reading.bin, missing_bin);
        const bool heavier = left_is_heavier(rules, parent, __popc(left), sum(left, pair.weight));
        const bool missing_left = reading.missing ? reading.missing & left : heavier;
        Split split = {gain_of(parent, choice.score), reading.feature, 0, 0, 0, 0, missing_left};
        if (!reading.categorical) {
            split.low = low;
            split.high = rules.random_cuts && next != missing_bin ? low + 1 : next;
        }
        return split;
    }

    // All bins start on the side of the missing values; then the lanes of the other side move
    // theirs. `members` is zero at first, or null if this lane's node has no set to record.
    DEVICE void record_set(const Reading& reading, bool missing_left, bool goes_left,
                           u32* members) const {
        if (members && missing_left && lane() == leader())
            for (int word = 0, n = table.n_bins[reading.feature] + 1; n > 0; ++word, n -= 32)
                members[word] = n < 32 ? (1u << n) - 1 : ~0u;
        __syncwarp();
        if (!members || goes_left == missing_left) return;
        const u32 bit = 1u << (reading.bin & 31);
        if (goes_left)
            atomicOr(members + (reading.bin >> 5), bit);
        else
            atomicAnd(members + (reading.bin >> 5), ~bit);
    }
};

// Which of a twig's entries this lane takes.
DEVICE int entry_of_lane(const Entries& entries, const Twig& twig) {
    const int own = lesser(lane(), twig.size - 1);
    if (PAIRED) return own;
    const int k = int(entries.statistics[twig.first + own].value);
    int place = 0, entry = own;
    for (int i = 0; i < twig.size; ++i) {
        const int other = warp_read(k, i);
        place += other < k || (other == k && i < own);
    }
    for (int i = 0; i < twig.size; ++i)
        if (warp_read(place, i) == lane()) entry = i;
    return entry;
}

KERNEL grow_twigs(Table table, Rules rules, Entries entries, Grown grown) {
    const int n_twigs = grown.counts[N_TWIGS];
    for (i64 i = grid_warp(); i < n_twigs; i += grid_warps()) {
        const Twig twig = grown.twigs[i];
        const i64 entry = twig.first + entry_of_lane(entries, twig);
        const u32 peers = lane() < twig.size ? ALL_LANES >> (32 - twig.size) : 0;
        Lane self = {table, rules, grown.roots[twig.root], entries.rows[entry],
                     entries.statistics[entry], peers, twig.key};
        const double own_target = CRITERION == SQUARED_ERROR ? table.targets[self.row] : 0.0;
        int* link = twig.link;

        for (int depth = twig.depth; warp_any(self.peers != 0); ++depth) {
            self.describe();
            const double target = self.uniform_target(own_target);
            const bool open =
                self.peers && target != target && may_split(rules, self.parent, depth);
            const Choice choice = self.search(open);
            const Reading reading = self.read(choice.rank);
            u32 left;
            const Split split = self.record(choice, reading, left);
            const bool goes_left = left >> lane() & 1;
            const bool splits = split.gain >= 0 && split.gain >= self.root.min_gain;
            int at = 0;
            if (self.peers && lane() == self.leader())
                at = splits ? grown.add_split(split, link)
                            : grown.add_leaf(rules, self.parent, target, link);
            at = warp_read(at, self.leader());
            __syncwarp();
            u32* members = splits && reading.categorical ? grown.set(table, at) : nullptr;
            self.record_set(reading, split.missing_left, goes_left, members);
            if (splits) {
                self.peers &= goes_left ? left : ~left;
                self.key = random_bits(self.key, goes_left ? LEFT_CHILD : RIGHT_CHILD);
                link = goes_left ? &grown.splits[at].left : &grown.splits[at].right;
            } else if (self.peers) {
                i64* cell = grown.leaves + i64(at) * rules.width();
                if (!PAIRED) add_global(cell + 1 + self.pair.value, self.pair.weight);
                self.peers = 0;
            }
        }
    }
}
