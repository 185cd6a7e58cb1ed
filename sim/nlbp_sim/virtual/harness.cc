// The clock loop around the design that CXXRTL wrote, and the C interface that board.py loads.

#include <cstdint>
#include <cstdio>

#ifdef NLBP_WAVEFORM
#include <cxxrtl/cxxrtl_vcd.h>
#else
#include "fast.h"
#endif
#include "design.cc"

#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C" __attribute__((visibility("default")))
#endif

namespace {

#ifdef NLBP_SINGLE_PASS
constexpr bool single_pass = true;
#else
constexpr bool single_pass = false;
#endif

// Mirrored by _Run in board.py.
struct Run {
    uint64_t cycles, taken, given, quiet, fault;
};

struct Board {
    cxxrtl_design::p_top top;
    // Cycles that a byte takes on the line, and what is left of the last in each direction.
    uint64_t byte_cycles = 0, arriving = 0, leaving = 0;
#ifdef NLBP_WAVEFORM
    cxxrtl::vcd_writer vcd;
    uint64_t nanoseconds = 0;
    bool recording = false;
#endif

    Board() {
        if (!single_pass) top.step();
#ifdef NLBP_WAVEFORM
        cxxrtl::debug_items items;
        top.debug_info(&items, nullptr, "top ");
        vcd.timescale(1, "ns");
        vcd.add_without_memories(items);
#endif
    }

    void sample() {
#ifdef NLBP_WAVEFORM
        if (!recording) return;
        vcd.sample(nanoseconds);
        nanoseconds += 5;
#endif
    }

    // After this, the outputs are those that the coming edge sees.
    void before_edge() {
        if (single_pass) {
            // One pass computes the outputs and every register's next value.
            top.eval();
        } else {
            top.step();
            sample();
            top.p_clk.set(false);
            top.step();
            sample();
        }
    }

    void edge() {
        if (single_pass) {
            top.commit();
        } else {
            top.p_clk.set(true);
            top.step();
        }
    }
};

}  // namespace

EXPORT Board *nlbp_create() { return new Board; }

EXPORT void nlbp_destroy(Board *board) { delete board; }

EXPORT void nlbp_reset(Board *board) {
    board->top.p_i__valid.set(false);
    board->top.p_rst.set(true);
    for (int cycle = 0; cycle < 16; cycle++) {
        board->before_edge();
        board->edge();
    }
    board->top.p_rst.set(false);
}

EXPORT void nlbp_pace(Board *board, uint64_t cycles) { board->byte_cycles = cycles; }

// Runs for `cycles`, or until nothing has happened for `patience`. `output` holds `cycles` bytes.
EXPORT void nlbp_run(Board *board, const uint8_t *input, uint64_t length, uint8_t *output,
                     uint64_t cycles, uint64_t patience, Run *result) {
    auto &top = board->top;
    Run run = {};
    for (; run.cycles < cycles && run.quiet < patience; run.cycles++) {
        if (board->arriving) board->arriving--;
        if (board->leaving) board->leaving--;
        bool offered = run.taken < length && !board->arriving;
        top.p_o__ready.set(!board->leaving);
        top.p_i__valid.set(offered);
        if (offered) top.p_i__payload.set(input[run.taken]);
        board->before_edge();
        bool taken = offered && top.p_i__ready.get<bool>();
        bool given = !board->leaving && top.p_o__valid.get<bool>();
        if (taken) board->arriving = board->byte_cycles;
        if (given) board->leaving = board->byte_cycles;
        if (given) output[run.given++] = top.p_o__payload.get<uint8_t>();
        run.taken += taken;
        bool moving = taken || given || board->arriving || board->leaving;
        run.quiet = moving || top.p_busy.get<bool>() ? 0 : run.quiet + 1;
        run.fault |= top.p_fault.get<bool>();
        board->edge();
    }
    *result = run;
}

#ifdef NLBP_WAVEFORM
EXPORT void nlbp_record(Board *board) { board->recording = true; }

// The text of the waveform since the last call. It lasts until the next.
EXPORT const char *nlbp_waveform(Board *board) {
    static thread_local std::string text;
    text.clear();
    text.swap(board->vcd.buffer);
    return text.c_str();
}
#endif
