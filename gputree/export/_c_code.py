"""The C code of an exported header, in pieces. ``_c.py`` chooses among them and writes the tables.

Each piece is valid C99 and C++. The prefix ``model_`` stands for the name that the user chose.
"""

OPENING = """\
/* A model exported by gputree, for C99 or C++. Its fingerprint is
 * $fingerprint.
 *
 * void model_predict(const double *x, double *out)
 *     x holds one row: model_n_features numbers, in the order of training. NAN is a missing
 *     value, true is 1, a date is seconds since 1970 in UTC, and a category is its code.
 *     out receives model_n_outputs numbers: $outputs.
 *
 * double model_category_code(int feature, const char *text)
 * double model_number_code(int feature, double number)
 *     The code of a category, given as UTF-8 text or as a number; NAN if training never met it.
 *
 * const char *model_feature_name(int feature)
 * const char *model_class_name(int output)
 *     The name in UTF-8, or NULL if there is none.
 *
 * No function keeps any state, so threads may share them. In C, link with -lm.
 */
#ifndef $guard
#define $guard

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    model_n_features = $n_features,
    model_n_outputs = $n_outputs,
    model_n_scores = $n_scores,
    model_n_trees = $n_trees
};

/* A node is the index of a split, or else ~i for leaf i. */
typedef struct {
    double threshold; /* x <= threshold goes left */
    int32_t feature;
    int32_t set;      /* where the codes that go left start in model_sets; -1 for a number */
    int32_t child[3]; /* the nodes for left, right and missing */
} model_split;

/* Leaf i adds the terms from model_leaf_starts[i] up to model_leaf_starts[i + 1]. */
typedef struct {
    int32_t score;
    double value;
} model_term;

typedef struct {
    int32_t feature;
    int32_t code;
    const char *text;
} model_text_category;

typedef struct {
    int32_t feature;
    int32_t code;
    double number;
} model_number_category;
"""

LOOKUPS = """\
static inline const char *model_feature_name(int feature) {
    return feature >= 0 && feature < model_n_features ? model_feature_names[feature] : NULL;
}

static inline const char *model_class_name(int output) {
    return output >= 0 && output < $n_classes ? model_class_names[output] : NULL;
}

/* This reads the bits, because -ffast-math lets a compiler assume that x != x is false. */
static inline int model_is_nan(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return (bits << 1) > ((uint64_t)0x7ff << 53);
}

static inline double model_category_code(int feature, const char *text) {
    int32_t low = 0, high = text ? $n_texts : 0;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        const model_text_category *known = &model_text_categories[middle];
        const int order =
            feature == known->feature ? strcmp(text, known->text) : feature - known->feature;
        if (order == 0) return known->code;
        if (order < 0) high = middle; else low = middle + 1;
    }
    return (double)NAN;
}

static inline double model_number_code(int feature, double number) {
    int32_t low = 0, high = model_is_nan(number) ? 0 : $n_numbers;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        const model_number_category *known = &model_number_categories[middle];
        const int order = feature == known->feature
            ? (number > known->number) - (number < known->number) : feature - known->feature;
        if (order == 0) return known->code;
        if (order < 0) high = middle; else low = middle + 1;
    }
    return (double)NAN;
}
"""

WALK = """\
/* 0 for left, 1 for right and 2 for missing. An unknown code counts as missing. */
static inline int model_branch(const model_split *split, const double *x) {
    const double value = x[split->feature];
    int32_t code;
    if (model_is_nan(value)) return 2;
    if (split->set < 0) return ${marker_test}value > split->threshold;
    if (value < 0 || value >= model_n_codes[split->feature]) return 2;
    code = (int32_t)value;
    if (code < value) return 2;
    return !((model_sets[split->set + code / 32] >> (code % 32)) & 1);
}

static inline void model_add_leaf(int32_t leaf, double share, double *scores) {
    int32_t i;
    for (i = model_leaf_starts[leaf]; i < model_leaf_starts[leaf + 1]; i++)
        scores[model_terms[i].score] += share * model_terms[i].value;
}
"""

ADD_TREE = """\
static inline void model_add_tree(int32_t node, const double *x, double share, double *scores) {
    while (node >= 0) node = model_splits[node].child[model_branch(&model_splits[node], x)];
    model_add_leaf(~node, share, scores);
}
"""

ADD_TREE_MIXING = """\
/* In C4.5, a missing value goes down both branches, by their shares of the training weight. */
static inline void model_add_tree(int32_t node, const double *x, double share, double *scores) {
    while (node >= 0) {
        const model_split *split = &model_splits[node];
        const double left = model_left_shares[node]; /* negative if no training row came here */
        int branch = model_branch(split, x);
        if (branch == 2 && left >= 0) {
            model_add_tree(split->child[0], x, share * left, scores);
            share *= 1 - left;
            branch = 1;
        }
        node = split->child[branch];
    }
    model_add_leaf(~node, share, scores);
}
"""

SUM = """\
/* The model_n_scores numbers to which model_predict applies the link function. */
static inline void model_raw_scores(const double *x, double *scores) {
    int32_t i;
    for (i = 0; i < model_n_scores; i++) scores[i] = model_initial[i];
    for (i = 0; i < model_n_trees; i++) model_add_tree(model_roots[i], x, 1, scores);
    for (i = 0; i < model_n_scores; i++) scores[i] /= $divisor;
}
"""

MEDIAN = """\
typedef struct {
    double value;
    int64_t weight;
} model_vote;

static inline int model_compare_votes(const void *a, const void *b) {
    const double first = ((const model_vote *)a)->value, second = ((const model_vote *)b)->value;
    return (first > second) - (first < second);
}

/* The weighted median of the trees' values. */
static inline void model_raw_scores(const double *x, double *scores) {
    model_vote votes[model_n_trees];
    int64_t total = 0, passed = 0;
    int32_t i;
    for (i = 0; i < model_n_trees; i++) {
        votes[i].value = 0;
        votes[i].weight = model_tree_weights[i];
        model_add_tree(model_roots[i], x, 1, &votes[i].value);
        total += votes[i].weight;
    }
    qsort(votes, model_n_trees, sizeof *votes, model_compare_votes);
    for (i = 0; 2 * passed < total; i++) {
        passed += votes[i].weight;
        scores[0] = votes[i].value;
    }
}
"""

PREDICT = """\
static inline void model_predict(const double *x, double *out) {
$body}

#endif
"""

# The bodies of ``model_predict``, by link function.
IDENTITY = """\
    model_raw_scores(x, out);
"""

EXP = """\
    int32_t i;
    model_raw_scores(x, out);
    for (i = 0; i < model_n_outputs; i++) out[i] = exp(out[i]);
"""

LOGISTIC = """\
    double score, odds;
    model_raw_scores(x, &score);
    odds = exp(-fabs(score));
    out[score > 0] = 1 / (1 + odds);
    out[score <= 0] = odds / (1 + odds);
"""

# The same link for a regressor or for several labels, where each score gives one probability.
SIGMOID = """\
    int32_t i;
    model_raw_scores(x, out);
    for (i = 0; i < model_n_outputs; i++) out[i] = 1 / (1 + exp(-out[i]));
"""

SORT = """\
    int32_t i, j;
    model_raw_scores(x, out);
    for (i = 1; i < model_n_outputs; i++) {
        const double score = out[i];
        for (j = i; j > 0 && out[j - 1] > score; j--) out[j] = out[j - 1];
        out[j] = score;
    }
"""

SOFTMAX = """\
    double greatest, total = 0;
    int32_t i;
    model_raw_scores(x, out);
    greatest = out[0];
    for (i = 0; i < model_n_outputs; i++) greatest = out[i] > greatest ? out[i] : greatest;
    for (i = 0; i < model_n_outputs; i++) total += out[i] = exp(out[i] - greatest);
    for (i = 0; i < model_n_outputs; i++) out[i] /= total;
"""

# A classifier that met only one class.
CERTAIN = """\
    (void)x;
    out[0] = 1;
"""

# A classifier of several targets, whose scores are padded to the most classes that any has.
UNPADDED = """\
    double scores[model_n_scores];
    int32_t i;
    model_raw_scores(x, scores);
    for (i = 0; i < model_n_outputs; i++) out[i] = scores[model_class_scores[i]];
"""
