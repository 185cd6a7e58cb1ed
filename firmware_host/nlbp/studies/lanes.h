// Vectors for the late C peers. BYTES is 64 for AVX-512, 32 for AVX2, and 16 for any other.

#include <stdint.h>

#define SHORTS (BYTES / 2)
#define WORDS (BYTES / 4)
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

typedef int16_t shorts __attribute__((vector_size(BYTES)));
typedef uint16_t unsigned_shorts __attribute__((vector_size(BYTES)));
typedef uint32_t words __attribute__((vector_size(BYTES)));
typedef int8_t octets __attribute__((vector_size(BYTES)));
typedef uint8_t unsigned_octets __attribute__((vector_size(BYTES)));
typedef int8_t chunk __attribute__((vector_size(16)));

#if BYTES == 64
#define X86(name, ...) _mm512_##name(__VA_ARGS__)
#define EACH_CHUNK(pick) pick(0), pick(4), pick(8), pick(12)
#elif BYTES == 32
#define X86(name, ...) _mm256_##name(__VA_ARGS__)
#define EACH_CHUNK(pick) pick(0), pick(4)
#else
#define EACH_CHUNK(pick) pick(0)
#endif

#ifdef X86
#include <immintrin.h>
#endif

static inline shorts all(int16_t value) { return (shorts){} + value; }
static inline octets each(int8_t value) { return (octets){} + value; }
#define plus __builtin_elementwise_add_sat

//  Half of each unsigned byte, rounded up, and at most `most`.
static inline octets halved(octets a, uint8_t most) {
#ifdef X86
    unsigned_octets half = (unsigned_octets)X86(avg_epu8, a, each(0));
#else
    unsigned_octets half = (unsigned_octets)a - ((unsigned_octets)a >> 1);
#endif
    return (octets)__builtin_elementwise_min(half, (unsigned_octets){} + most);
}

#define SIXTEEN(n) n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7, \
    n + 8, n + 9, n + 10, n + 11, n + 12, n + 13, n + 14, n + 15

//  A vector of the chunks that lie `apart` bytes from each other.
static inline octets chunks(const chunk *first, int apart) {
#define TWO(n) __builtin_shufflevector(first[n * apart / 16], first[(n + 1) * apart / 16], \
                                       SIXTEEN(0), SIXTEEN(16))
#if BYTES == 64
    return __builtin_shufflevector(TWO(0), TWO(2), SIXTEEN(0), SIXTEEN(16), SIXTEEN(32),
                                   SIXTEEN(48));
#elif BYTES == 32
    return TWO(0);
#else
    return *first;
#endif
}

//  The entry that the low four bits of each byte choose. No byte may be negative.
static inline octets look_up(chunk table, octets places) {
#ifdef X86
    return (octets)X86(shuffle_epi8, chunks(&table, 0), places);
#else
    EACH(i, BYTES) places[i] = table[places[i] & 15];
    return places;
#endif
}

//  a - b, or zero if that is negative.
static inline shorts less(shorts a, shorts b) {
    return (shorts)__builtin_elementwise_sub_sat((unsigned_shorts)a, (unsigned_shorts)b);
}

//  a b / 32768, rounded.
static inline shorts times(shorts a, shorts b) {
#ifdef X86
    return (shorts)X86(mulhrs_epi16, a, b);
#else
    typedef int32_t wide __attribute__((vector_size(2 * BYTES)));
    wide product = __builtin_convertvector(a, wide) * __builtin_convertvector(b, wide);
    return __builtin_convertvector((product + 16384) >> 15, shorts);
#endif
}

//  The 32 bits at `index` in every lane.
static inline words spread(const void *array, int index) {
    uint32_t word;
    __builtin_memcpy(&word, (const char *)array + 4 * index, 4);
    return (words){} + word;
}

//  A bit for each lane that is not zero.
static inline uint32_t nonzero(words a) {
#if BYTES == 64
    return _mm512_test_epi32_mask(a, a);
#elif BYTES == 32
    return _mm256_movemask_ps((__m256)(a != 0));
#else
    return (a[0] != 0) | (a[1] != 0) << 1 | (a[2] != 0) << 2 | (a[3] != 0) << 3;
#endif
}

//  `dot` adds to each lane the products of four unsigned bytes and four signed ones. `paired` puts
//  two such sums, each of which must fit 16 bits, side by side in a lane.
#if defined(X86) && (defined(__AVX512VNNI__) || BYTES == 32 && defined(__AVXVNNI__))
static inline words dot(words sum, words a, words b) { return (words)X86(dpbusd_epi32, sum, a, b); }
static inline shorts paired(words a, words b) { return (shorts)((a & 0xFFFF) | b << 16); }
#else
//  Here each half of a lane keeps a sum of its own, which may wrap on the way.
static inline words dot(words sum, words a, words b) {
#ifdef X86
    unsigned_shorts products = (unsigned_shorts)X86(maddubs_epi16, a, b);
#else
    unsigned_shorts x = (unsigned_shorts)a, even = (unsigned_shorts)b << 8;
    unsigned_shorts products = (x & 0xFF) * (unsigned_shorts)((shorts)even >> 8)
                               + (x >> 8) * (unsigned_shorts)((shorts)b >> 8);
#endif
    return (words)((unsigned_shorts)sum + products);
}
static inline shorts paired(words a, words b) {
    return (shorts)(((a + (a >> 16)) & 0xFFFF) | ((b + (b << 16)) & 0xFFFF0000));
}
#endif

#define LOW_WORDS(n) n, WORDS + n, n + 1, WORDS + n + 1
#define HIGH_WORDS(n) LOW_WORDS(n + 2)
#define LOW_PAIRS(n) n, n + 1, WORDS + n, WORDS + n + 1
#define HIGH_PAIRS(n) LOW_PAIRS(n + 2)
#define MIX(a, b, pick) __builtin_shufflevector(a, b, EACH_CHUNK(pick))

//  Four vectors, as 4 × 4 words within each chunk.
static inline void transpose(const words *in, words *out) {
    words a = MIX(in[0], in[1], LOW_WORDS), b = MIX(in[2], in[3], LOW_WORDS);
    words c = MIX(in[0], in[1], HIGH_WORDS), d = MIX(in[2], in[3], HIGH_WORDS);
    out[0] = MIX(a, b, LOW_PAIRS), out[1] = MIX(a, b, HIGH_PAIRS);
    out[2] = MIX(c, d, LOW_PAIRS), out[3] = MIX(c, d, HIGH_PAIRS);
}
