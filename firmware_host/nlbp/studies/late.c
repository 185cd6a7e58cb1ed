// Back-propagation for one-hot inputs with the narrow pipeline's liberties, as fast as we can make
// it. Sixteen patterns go forward together, through the top byte of each weight. The outputs see
// activities of ±½ and ±1. An error below 1 becomes 1 or 0 at random, and zeros are not learned.
// HIDDEN, OUTPUTS, WINDOW, the vectors' BYTES and the units are fixed when it is compiled.
//
// A top byte of FIRST_ONE is 1 in the first layer, and one of SECOND_ONE in the second.

#include "lanes.h"

#define BATCH 16
#define ROW ((HIDDEN + BYTES - 1) / BYTES)
#define PAIRS ((OUTPUTS + 1) / 2)
#define FLIGHTS (BATCH / WORDS)
//  So many flights share the loading of the weights, and so many pairs that of the activities.
#define ABREAST (BYTES == 64 ? 1 : 2)
#define GROUP (BYTES == 64 ? 13 : 3)

//  An output's field of 1. An activity of ½ is the byte 1.
#define SUM_ONE (2 * SECOND_ONE)
//  An output's bias has so many bits below the last of its field.
#define BIAS_BITS 4
//  The dot product takes one side unsigned, so a weight's byte has this added.
#define BYTE_ZERO 0x80

typedef struct {
    //  Where the first layer's rows that it uses begin, in eights of bytes.
    uint16_t rows[WINDOW];
    //  Bit k of each half is set if output 2k, or 2k + 1, is low.
    uint32_t lows;
} __attribute__((packed)) pattern;

//  The even units of a vector of bytes, and the odd ones.
typedef struct {
    shorts even, odd;
} wide;

//  The first layer has a row per input, the bias's first. The second has one per output.
typedef struct {
    //  The top bytes, and the bottom ones less 128.
    octets *restrict first, *restrict first_rest;
    wide *restrict second;
    int16_t *restrict biases;
    //  The second layer's top bytes.
    octets *restrict tops;
} network;

//  What WORDS patterns, one in each 32-bit lane, keep between going forward and being learned.
typedef struct {
    octets fields[WORDS][ROW];
    //  The outputs' fields, negated where the target is low.
    shorts margins[PAIRS];
    //  Which errors are not zero, laid out like `lows`.
    words wrong;
} flight;

static inline octets *row_of(octets *layer, int eights) {
    return (octets *)((int64_t *)layer + eights);
}

//  Twice the activity, which is ±1 from |h| = 1 on.
static inline octets activity(octets h) {
    _Static_assert(FIRST_ONE == 7, "the table is for -8 to 7");
    const chunk sizes = {-2, -2, -1, -1, -1, -1, -1, -1, 1, 1, 1, 1, 1, 1, 1, 2};
    return look_up(sizes, __builtin_elementwise_max(plus(h, each(120)), each(112)));
}

//  127 (1 - tanh² h), for every other |h|.
static inline octets slope(octets h) {
    const chunk slopes = {127, 121, 100, 73, 48, 30, 18, 10, 6, 3, 2, 1, 1, 0, 0, 0};
    return look_up(slopes, halved(__builtin_elementwise_abs(h), 15));
}

static inline octets top_bytes(shorts even, shorts odd) {
    return (octets)((unsigned_shorts)even >> 8 | (unsigned_shorts)odd & 0xFF00);
}

static inline void refresh(network net, int at) {
    net.tops[at] = top_bytes(net.second[at].even, net.second[at].odd) ^ (int8_t)BYTE_ZERO;
}

static inline void first_layer(network net, const pattern *const *patterns, flight *out) {
    octets bias[ROW];
    EACH(i, ROW) bias[i] = net.first[i];
    _Pragma("unroll 2") for (int p = 0; p < WORDS; p++) {
        octets h[ROW];
        EACH(i, ROW) h[i] = bias[i];
        EACH(k, WINDOW) {
            const octets *row = row_of(net.first, patterns[p]->rows[k]);
            EACH(i, ROW) h[i] = plus(h[i], row[i]);
        }
        EACH(i, ROW) out->fields[p][i] = h[i];
    }
}

//  Leaves in `quads[j]` the activities 4j to 4j + 3 of each pattern.
static inline void activities(const flight *from, words *quads) {
    EACH(c, HIDDEN / 16) {
        words rows[4];
        EACH(p, 4) {
            const chunk *first = (const chunk *)from->fields[p] + c;
            rows[p] = (words)activity(chunks(first, 4 * sizeof from->fields[p]));
        }
        transpose(rows, quads + 4 * c);
    }
}

//  An error is 1 or more where the margin is below the pattern's random `bar`.
static inline void output_layer(network net, const words (*quads)[HIDDEN / 4], const words *lows,
                                const int16_t *bars, flight *out) {
    words offset[ABREAST] = {}, wrong[ABREAST] = {};
    EACH(j, HIDDEN / 4) EACH(f, ABREAST)
        offset[f] = dot(offset[f], (words){} + BYTE_ZERO * 0x01010101u, quads[f][j]);
    shorts excess[ABREAST], bar[ABREAST];
    EACH(f, ABREAST) excess[f] = paired(offset[f], offset[f]);
    __builtin_memcpy(bar, bars, sizeof bar);
    EACH(group, (PAIRS + GROUP - 1) / GROUP) {
        int first = group * GROUP, count = PAIRS - first < GROUP ? PAIRS - first : GROUP;
        words sums[ABREAST][2 * GROUP] = {};
        _Pragma("nounroll") for (int j = 0; j < HIDDEN / 4; j++)
            EACH(k, 2 * GROUP) if (k < 2 * count) {
                words weights = spread(net.tops + (2 * first + k) * ROW, j);
                EACH(f, ABREAST) sums[f][k] = dot(sums[f][k], weights, quads[f][j]);
            }
        EACH(k, GROUP) EACH(f, ABREAST) if (k < count) {
            int pair = first + k;
            shorts bias = (shorts)spread(net.biases, pair) >> BIAS_BITS;
            shorts h = paired(sums[f][2 * k], sums[f][2 * k + 1]) - excess[f] + bias;
            shorts margin = h ^ (shorts)((unsigned_shorts)lows[f] << (15 - pair)) >> 15;
            wrong[f] |= (words)((margin < bar[f]) & (int16_t)(1 << pair));
            out[f].margins[pair] = margin;
        }
    }
    EACH(f, ABREAST) out[f].wrong = wrong[f] & (((1u << PAIRS) - 1) | ((1u << OUTPUTS / 2) - 1) << 16);
}

//  Adds a step, given as its top and bottom bytes, to a row of the first layer.
static inline void add_step(network net, int eights, const octets *top, const octets *bottom) {
    octets *row = row_of(net.first, eights), *rest = row_of(net.first_rest, eights);
    EACH(i, ROW) {
        octets before = rest[i], after = rest[i] = before + bottom[i];
        row[i] = plus(row[i], top[i] - (before > after));
    }
}

//  A rate times an error, in 256ths, is a factor for `times`.
static inline void learn(network net, const pattern *taught, const flight *from, int p,
                         int first_rate, int second_rate) {
    wide seen[ROW], back[ROW] = {};
    EACH(i, ROW) {
        //  An activity of 1 becomes ¼, as `times` reads it.
        unsigned_shorts both = (unsigned_shorts)activity(from->fields[p][i]);
        seen[i] = (wide){(shorts)(both << 12), (shorts)(both << 4 & 0xF000)};
    }
    uint32_t wrong = from->wrong[p];
    do {
        int bit = __builtin_ctz(wrong), pair = bit % 16, unit = 2 * pair + bit / 16;
        int beyond = -((const int16_t *)&from->margins[pair])[2 * p + bit / 16];
        int size = SUM_ONE + (beyond < 0 ? 0 : beyond > SUM_ONE ? SUM_ONE : beyond);
        int error = taught->lows >> bit & 1 ? -size : size;
        int change = (error * second_rate + 128) >> 8;
        shorts gain = all(error * first_rate >> 8), step = all(change);
        EACH(i, ROW) {
            wide *w = net.second + unit * ROW + i;
            back[i].even = plus(back[i].even, times(w->even, gain));
            back[i].odd = plus(back[i].odd, times(w->odd, gain));
            w->even = plus(w->even, times(seen[i].even, step));
            w->odd = plus(w->odd, times(seen[i].odd, step));
            refresh(net, unit * ROW + i);
        }
        int nudge = (change + (256 >> BIAS_BITS)) >> (9 - BIAS_BITS);
        net.biases[unit] = plus(all(net.biases[unit]), all(nudge))[0];
    } while (wrong &= wrong - 1);

    octets top[ROW], bottom[ROW];
    EACH(i, ROW) {
        unsigned_shorts slopes = (unsigned_shorts)slope(from->fields[p][i]);
        shorts even = times(back[i].even, (shorts)(slopes << 8));
        shorts odd = times(back[i].odd, (shorts)slopes);
        top[i] = top_bytes(even, odd);
        bottom[i] = (octets)((unsigned_shorts)even & 0xFF | (unsigned_shorts)odd << 8);
    }
    add_step(net, 0, top, bottom);
    EACH(k, WINDOW) add_step(net, taught->rows[k], top, bottom);
}

//  The patterns lie shuffled, and an epoch takes them `stride` apart. It is prime to `count`.
//  `bars` has BARS + 2 BATCH draws of atanh(1 - u), for u uniform in (0, 1). The rates are η.
void epoch(octets *first, octets *first_rest, wide *second, int16_t *biases, const int16_t *bars,
           const pattern *patterns, int64_t count, int64_t stride, uint32_t key, float first_rate,
           float second_rate) {
    octets tops[2 * PAIRS * ROW];
    network net = {first, first_rest, second, biases, tops};
    int rates[] = {
        first_rate * 32768 * FIRST_ONE / SECOND_ONE * 256 / SUM_ONE,
        second_rate * 4 * 256 * SECOND_ONE * 256 / SUM_ONE,
    };
    for (int at = 0; at < 2 * PAIRS * ROW; at++) refresh(net, at);

    const pattern *coming[BATCH];
    int64_t place = key % count;
    for (int64_t n = -BATCH; n < count; n += BATCH) {
        const pattern *batch[BATCH];
        __builtin_memcpy(batch, coming, sizeof batch);
        for (int p = 0; p < BATCH; p++) {
            __builtin_prefetch(coming[p] = patterns + place);
            place += place < count - stride ? stride : stride - count;
        }
        if (n < 0) continue;
        union { uint32_t each[BATCH]; words whole[FLIGHTS]; } lows;
        for (int p = 0; p < BATCH; p++) lows.each[p] = batch[p]->lows;

        flight flights[FLIGHTS];
        words quads[FLIGHTS][HIDDEN / 4];
        for (int f = 0; f < FLIGHTS; f++) first_layer(net, batch + f * WORDS, flights + f);
        for (int f = 0; f < FLIGHTS; f++) activities(flights + f, quads[f]);
        key = key * 1664525 + 1013904223;
        const int16_t *drawn = bars + (key >> 16) % BARS;
        uint32_t waiting = 0;
        _Pragma("nounroll") for (int f = 0; f < FLIGHTS; f += ABREAST) {
            output_layer(net, quads + f, lows.whole + f, drawn + f * SHORTS, flights + f);
            EACH(g, ABREAST) waiting |= nonzero(flights[f + g].wrong) << (f + g) * WORDS;
        }

        if (count - n < BATCH) waiting &= (1u << (count - n)) - 1;
        for (; waiting; waiting &= waiting - 1) {
            unsigned p = __builtin_ctz(waiting);
            learn(net, batch[p], flights + p / WORDS, p % WORDS, rates[0], rates[1]);
        }
    }
}
