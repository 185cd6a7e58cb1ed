// Back-propagation for one-hot inputs with the pipeline's liberties, as fast as we can make it.
// Sixteen patterns go forward together, small errors are rounded stochastically, and only those
// that are not zero are learned. Weights are int16, and the outputs' sums take their top bytes.
// HIDDEN, OUTPUTS, WINDOW, the vectors' BYTES and the units below are fixed when it is compiled.
//
// tanh |h| is taken as 1 - (1 - |h| / knee)^3, and as 1 beyond the knee. The knee is FIRST_KNEE in
// the first layer's weights and SECOND_KNEE in the second's.

#include "lanes.h"

#define BATCH 16
#define ROW ((HIDDEN + SHORTS - 1) / SHORTS)
#define PAIRS ((OUTPUTS + 1) / 2)
//  So many pairs of outputs share the loading of the activities.
#define GROUP (BYTES == 64 ? 7 : 4)

#define ONE 32767
#define ERROR_ONE 8192
#define LEAST_ERROR (ERROR_ONE / 4)
//  An activity of 1 in the outputs' sums, and the knee of those sums.
#define BYTE_ONE 16
#define SUM_KNEE (SECOND_KNEE / 256 * BYTE_ONE)
//  The dot product takes one side unsigned, so a weight's byte has this added.
#define BYTE_ZERO 0x80

typedef struct {
    //  The first layer's rows that it uses.
    uint16_t rows[WINDOW];
    //  Bit k of each half is set if output 2k, or 2k + 1, is low.
    uint32_t lows;
} __attribute__((packed)) pattern;

//  `first` has a row per input, the bias's first. `second` has one per output.
typedef struct {
    shorts *restrict first, *restrict second;
    int16_t *restrict biases;
} network;

//  What WORDS patterns, one in each 32-bit lane, keep between going forward and being learned.
typedef struct {
    shorts activities[WORDS][ROW], errors[PAIRS];
    //  Which errors are not zero, laid out like `lows`.
    words wrong;
} flight;

//  1 - tanh |h|.
static inline shorts shortfall(shorts h, int16_t knee) {
    shorts left = less(all(knee - 1), __builtin_elementwise_abs(h)) * (int16_t)(32768 / knee);
    return times(times(left, left), left);
}

static inline shorts with_sign(shorts size, shorts sign) { return size ^ sign >> 15; }

//  Leaves in `quads[j]` the activities 4j to 4j + 3 of each pattern, as bytes.
static inline void hidden_layer(network net, const pattern *const *patterns, flight *out,
                                words *quads) {
    chunk chunks[HIDDEN / 16][4][WORDS / 4] __attribute__((aligned(BYTES)));
    for (int p = 0; p < WORDS; p++) {
        shorts h[ROW];
        EACH(i, ROW) h[i] = net.first[i];
        EACH(k, WINDOW) {
            const shorts *row = net.first + patterns[p]->rows[k] * ROW;
            EACH(i, ROW) h[i] = plus(h[i], row[i]);
        }
        EACH(i, ROW) {
            shorts v = out->activities[p][i] = with_sign(ONE - shortfall(h[i], FIRST_KNEE), h[i]);
            union { bytes whole; int8_t each[SHORTS]; } small = {narrowed(times(v, all(BYTE_ONE)))};
            const int size = SHORTS < 16 ? SHORTS : 16;
            EACH(part, SHORTS / size) {
                int unit = i * SHORTS + part * size;
                if (unit < HIDDEN)
                    __builtin_memcpy(chunks[unit / 16][p % 4][p / 4] + unit % 16,
                                     small.each + part * size, size);
            }
        }
    }
    EACH(c, HIDDEN / 16) transpose((const words *)chunks[c], quads + 4 * c);
}

//  Errors below LEAST_ERROR become that or zero, with no bias. Larger ones need no rounding here,
//  since a product costs no more than a shift.
static inline void output_layer(network net, const bytes *tops, const words *quads, words lows,
                                words noise, flight *out) {
    words offset = {}, wrong = {};
    EACH(j, HIDDEN / 4) offset = dot(offset, (words){} + BYTE_ZERO * 0x01010101u, quads[j]);
    EACH(group, (PAIRS + GROUP - 1) / GROUP) {
        int first = group * GROUP, count = PAIRS - first < GROUP ? PAIRS - first : GROUP;
        words sums[2 * GROUP];
        EACH(k, 2 * GROUP) sums[k] = negated(offset);
        _Pragma("nounroll") for (int j = 0; j < HIDDEN / 4; j++)
            EACH(k, 2 * GROUP) if (k < 2 * count)
                sums[k] = dot(sums[k], spread(tops + (2 * first + k) * ROW, j), quads[j]);
        EACH(k, GROUP) if (k < count) {
            int pair = first + k;
            shorts bias = (shorts)spread(net.biases, pair) >> __builtin_ctz(256 / BYTE_ONE);
            shorts h = plus(paired(sums[2 * k], sums[2 * k + 1]), bias);
            shorts low = (shorts)((unsigned_shorts)lows << (15 - pair));
            shorts size = shortfall(h, SUM_KNEE) >> 2;
            size = (size ^ (h ^ low) >> 15) & (2 * ERROR_ONE - 1);  // the wrong side: 2 - size
            shorts dither = (shorts)((unsigned_shorts)noise + (uint16_t)(pair * 40503));
            wrong |= (words)((size > (dither & (LEAST_ERROR - 1))) & (int16_t)(1 << pair));
            out->errors[pair] = with_sign(__builtin_elementwise_max(size, all(LEAST_ERROR)), low);
        }
    }
    out->wrong = wrong & (((1u << PAIRS) - 1) | ((1u << OUTPUTS / 2) - 1) << 16);
}

static inline void learn(network net, const pattern *taught, const flight *from, int p,
                         shorts first_rate, shorts second_rate) {
    shorts v[ROW], back[ROW] = {};
    EACH(i, ROW) v[i] = from->activities[p][i];
    uint32_t wrong = from->wrong[p];
    do {
        int bit = __builtin_ctz(wrong), pair = bit % 16, unit = 2 * pair + bit / 16;
        shorts error = all(((const int16_t *)&from->errors[pair])[2 * p + bit / 16]);
        shorts step = times(error, second_rate), *row = net.second + unit * ROW;
        EACH(i, ROW) {
            back[i] = plus(back[i], times(row[i], error));
            row[i] = plus(row[i], times(v[i], step));
        }
        net.biases[unit] = plus(all(net.biases[unit]), step)[0];
    } while (wrong &= wrong - 1);
    EACH(i, ROW) {
        back[i] = times(times(back[i], ONE - times(v[i], v[i])), first_rate);
        net.first[i] = plus(net.first[i], back[i]);
    }
    EACH(k, WINDOW) {
        shorts *row = net.first + taught->rows[k] * ROW;
        EACH(i, ROW) row[i] = plus(row[i], back[i]);
    }
}

static void shuffle(int32_t *order, int64_t count, uint64_t state) {
    for (int64_t n = 0; n < count; n++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        int64_t place = (state >> 32) * (n + 1) >> 32;
        order[n] = order[place];
        order[place] = n;
    }
}

//  `order` has room for 2 BATCH more than `count`, all of them valid. The rates are η.
void epoch(shorts *first, shorts *second, int16_t *biases, const pattern *patterns, int32_t *order,
           int64_t count, uint32_t key, float first_rate, float second_rate) {
    network net = {first, second, biases};
    shorts rates[] = {
        all(first_rate * 32768 * 32768 / ERROR_ONE * FIRST_KNEE / SECOND_KNEE + 0.5f),
        all(second_rate * 32768 / ERROR_ONE * SECOND_KNEE / KNEE + 0.5f),
    };
    words noise;
    EACH(p, WORDS) noise[p] = key * (2 * p + 1) * 2654435761u | 1;
    shuffle(order, count, key);

    for (int64_t n = 0; n < count; n += BATCH) {
        bytes tops[2 * PAIRS * ROW];
        for (int i = 0; i < 2 * PAIRS * ROW; i++)
            tops[i] = narrowed(plus(second[i], all(128)) >> 8) ^ (int8_t)BYTE_ZERO;

        const pattern *batch[BATCH];
        union { uint32_t each[BATCH]; words whole[BATCH / WORDS]; } lows;
        for (int p = 0; p < BATCH; p++) {
            batch[p] = patterns + order[n + p];
            lows.each[p] = batch[p]->lows;
            __builtin_prefetch(patterns + order[n + BATCH + p]);
        }

        flight flights[BATCH / WORDS];
        words quads[BATCH / WORDS][HIDDEN / 4];
        uint32_t waiting = 0;
        for (int f = 0; f < BATCH / WORDS; f++)
            hidden_layer(net, batch + f * WORDS, flights + f, quads[f]);
        for (int f = 0; f < BATCH / WORDS; f++) {
            noise ^= noise << 13, noise ^= noise >> 17, noise ^= noise << 5;
            output_layer(net, tops, quads[f], lows.whole[f], noise, flights + f);
            waiting |= nonzero(flights[f].wrong) << f * WORDS;
        }

        if (count - n < BATCH) waiting &= (1u << (count - n)) - 1;
        for (; waiting; waiting &= waiting - 1) {
            unsigned p = __builtin_ctz(waiting);
            learn(net, batch[p], flights + p / WORDS, p % WORDS, rates[0], rates[1]);
        }
    }
}
