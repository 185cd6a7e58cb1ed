// Online back-propagation for one-hot inputs, as fast as we can make it: float32, tanh units and
// the entropic cost. HIDDEN, OUTPUTS and WINDOW are fixed when it is compiled.

#include <stdint.h>

#define WIDTH 16
typedef float vector __attribute__((vector_size(4 * WIDTH), aligned(4)));
#define ROW (HIDDEN / WIDTH)
#define PADDED ((OUTPUTS + WIDTH - 1) / WIDTH)
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

// A [7/6] Padé approximant, good to 1e-4 up to where it reaches 1.
static inline vector squash(vector h) {
    h = __builtin_elementwise_min(__builtin_elementwise_max(h, (vector){} - 4.97f), (vector){} + 4.97f);
    vector s = h * h;
    return h * (135135 + s * (17325 + s * (378 + s))) / (135135 + s * (62370 + s * (3150 + s * 28)));
}

// `first` has a row per input, the bias's first. `second` has one per hidden unit, then the bias's,
// and `mirror` is its transpose: with both, no sum has to run across a vector.
void epoch(vector *restrict first, vector *restrict second, vector *restrict mirror,
           const int32_t *columns, const vector *targets, const int64_t *order, int64_t count,
           float first_rate, float second_rate) {
    for (int64_t n = 0; n < count; n++) {
        const int32_t *active = columns + order[n] * WINDOW;
        int64_t following = order[n + (n + 1 < count)];
        __builtin_prefetch(columns + following * WINDOW);
        EACH(o, PADDED) __builtin_prefetch(targets + following * PADDED + o);
        vector v[ROW], delta[PADDED], back[ROW] = {}, sums[4][PADDED] = {};
        EACH(i, ROW) v[i] = first[i];
        EACH(k, WINDOW) EACH(i, ROW) v[i] += first[active[k] * ROW + i];
        EACH(i, ROW) v[i] = squash(v[i]);
        const float *hidden = (const float *)v, *deltas = (const float *)delta;

        for (int j = 0; j < HIDDEN; j += 4)
            EACH(s, 4) EACH(o, PADDED) sums[s][o] += hidden[j + s] * second[(j + s) * PADDED + o];
        EACH(o, PADDED) {
            vector h = second[HIDDEN * PADDED + o] + sums[0][o] + sums[1][o] + sums[2][o] + sums[3][o];
            delta[o] = second_rate * (targets[order[n] * PADDED + o] - squash(h));
            second[HIDDEN * PADDED + o] += delta[o];
        }
        for (int k = 0; k < OUTPUTS; k++) EACH(i, ROW) {
            back[i] += deltas[k] * mirror[k * ROW + i];
            mirror[k * ROW + i] += deltas[k] * v[i];
        }
        for (int j = 0; j < HIDDEN; j++) EACH(o, PADDED) second[j * PADDED + o] += hidden[j] * delta[o];

        EACH(i, ROW) {
            back[i] *= first_rate / second_rate * (1 - v[i] * v[i]);
            first[i] += back[i];
        }
        EACH(k, WINDOW) EACH(i, ROW) first[active[k] * ROW + i] += back[i];
    }
}
