// Faster stand-ins for parts of CXXRTL's run time. They are declared in the design's own
// namespace, so the generated code finds them first. They serve no waveform.

#include <cxxrtl/cxxrtl.h>

#include <cstdlib>

// All that the design needs of the C++ library, which is not linked.
void *operator new(size_t size) {
    void *block = malloc(size ? size : 1);
    if (!block) abort();
    return block;
}
void *operator new[](size_t size) { return operator new(size); }
void operator delete(void *block) noexcept { free(block); }
void operator delete[](void *block) noexcept { free(block); }
void operator delete(void *block, size_t) noexcept { free(block); }
void operator delete[](void *block, size_t) noexcept { free(block); }
extern "C" void __cxa_pure_virtual() { abort(); }

namespace cxxrtl_design {

using cxxrtl::value;

// CXXRTL computes in 32-bit chunks. A product or a sum that fits 64 bits takes one instruction.
template <size_t Bits>
CXXRTL_ALWAYS_INLINE uint64_t widened(const value<Bits> &a, bool is_signed) {
    uint64_t word = a.data[0];
    if constexpr (Bits > 32) word |= uint64_t(a.data[1]) << 32;
    return is_signed ? int64_t(word << (64 - Bits)) >> (64 - Bits) : word;
}

#define NLBP_NATIVE(name, operation, is_signed)                                       \
    template <size_t Y, size_t A, size_t B>                                           \
    CXXRTL_ALWAYS_INLINE value<Y> name(const value<A> &a, const value<B> &b) {        \
        if constexpr (32 < Y && Y <= 64 && 0 < A && A <= 64 && 0 < B && B <= 64) {    \
            uint64_t word = widened(a, is_signed) operation widened(b, is_signed);    \
            value<Y> y;                                                               \
            y.data[0] = word, y.data[1] = word >> 32 & value<Y>::msb_mask;            \
            return y;                                                                 \
        } else {                                                                      \
            return cxxrtl_yosys::name<Y>(a, b);                                       \
        }                                                                             \
    }
NLBP_NATIVE(mul_ss, *, true)
NLBP_NATIVE(add_ss, +, true)
NLBP_NATIVE(add_uu, +, false)

// Queues only the writes that are enabled. The first of a cycle, which is nearly always the only
// one, needs no allocation.
template <size_t Width>
struct memory : cxxrtl::memory<Width> {
    using Base = cxxrtl::memory<Width>;
    using Base::Base;

    bool pending = false;
    size_t first_index;
    value<Width> first_value, first_mask;

    CXXRTL_ALWAYS_INLINE void update(size_t index, const value<Width> &data,
                                     const value<Width> &mask, int port = 0) {
        if (mask.is_zero()) return;
        if (port == 0) {
            pending = true;
            first_index = index, first_value = data, first_mask = mask;
        } else {
            Base::update(index, data, mask, port);
        }
    }

    template <class Observer>
    CXXRTL_ALWAYS_INLINE bool commit(Observer &observer) {
        bool changed = pending;
        if (pending) this->data[first_index] = this->data[first_index].update(first_value, first_mask);
        pending = false;
        return (!this->write_queue.empty() && Base::commit(observer)) || changed;
    }
};

}  // namespace cxxrtl_design
