"""The link against damage, garbage, and hosts and boards that vanish."""

import contextlib
import errno
import os
import select
import socket
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import serial
from amaranth.sim import Simulator
from hypothesis import given, settings
from hypothesis import strategies as st

from nlbp.boards.driver import Commands
from nlbp.boards.link import Link, SerialLine, VirtualLine, find_port, ports, transports
from nlbp.boards.link.frames import BRIDGE_KEYS, Decoder, encode
from nlbp.boards.selftest import checks
from nlbp.training import loop
from nlbp_hdl import protocol
from nlbp_hdl.device import Device
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.link import frames
from support.cases import random_case, random_config
from support.cli import nlbp, refusal, served, train
from support.damage import Damage, Damaged
from support.jobs import TINY_CORE, check_case, tiny_case
from support.pipelines import random_pipeline

CONFIG = random_config(4)
WORDS = "--words", 25, "--epochs", 2, "--hidden", 16


@pytest.fixture(scope="module")
def device():
    with transports.virtual_device(CONFIG, 256) as board:
        yield board


@pytest.fixture(scope="module")
def terminal():
    with served() as port:
        yield port


@pytest.fixture(scope="module")
def icebreaker():
    with served("--board", "icebreaker", "--tcp", "0") as port:
        yield port


@contextlib.contextmanager
def relay(port, change):
    """Passes a host's bytes and the board's through `change`, which may give None to hang up."""

    def work():
        with (
            server.accept()[0] as host,
            socket.create_connection(("127.0.0.1", int(port.split(":")[2]))) as board,
        ):
            for end in host, board:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with contextlib.suppress(ConnectionError):
                while True:
                    for end in select.select([host, board], [], [])[0]:
                        if not (data := end.recv(4096)) or (data := change(data)) is None:
                            return
                        (board if end is host else host).sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as server:
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        yield f"socket://127.0.0.1:{server.getsockname()[1]}"
        thread.join(10)


@given(st.binary(max_size=255), st.binary(max_size=2000), st.integers(0, 65535), st.integers(1, 99))
def test_a_frame_survives_any_garbage_and_any_cutting(payload, garbage, position, size):
    line, decoder = (
        garbage + encode(frames.TO_HOST, {"position": position}, payload),
        Decoder(frames.TO_HOST),
    )
    found = [
        frame
        for start in range(0, len(line), size)
        for frame in decoder.feed(line[start : start + size])
    ]
    assert [(header["position"], data) for header, data in found] == [(position, payload)]


@pytest.mark.parametrize("seed", range(6))
def test_heavy_damage_changes_no_bit(device, seed):
    line = Damaged(VirtualLine(device), 100, seed)
    check_case(random_case(seed, CONFIG), Link(line))
    assert line.damage.count > 10


@settings(max_examples=60)
@given(
    st.binary(max_size=600),
    st.lists(
        st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(0, 70), st.binary(max_size=20)),
        max_size=4,
    ),
)
def test_after_any_garbage_the_board_answers(device, noise, commands):
    """Garbage on the line, and nonsense in good frames from a host that is then killed."""
    link = Link(VirtualLine(device))
    link.write(
        b"".join(
            protocol.HEADER.pack(code, region, 0, count) + rest
            for code, region, count, rest in commands
        )
    )
    link.flush()
    device.write(noise)
    device.run(3000)
    assert Commands(Link(VirtualLine(device))).config.lanes == CONFIG.lanes


def test_a_host_killed_in_mid_run_leaves_nothing_behind(device):
    class Killed(VirtualLine):
        def receive(self):
            self.board.run(self.cycles)
            raise KeyboardInterrupt

    for cycles in 3000, 9000, 20_000, 31_000:
        link = Link(VirtualLine(device))
        commands = Commands(link)
        link.line, Killed.cycles = Killed(device), cycles
        with pytest.raises(KeyboardInterrupt):
            check_case(random_case(2, CONFIG), commands)
        check_case(random_case(8, CONFIG), Link(VirtualLine(device)))


@settings(max_examples=60)
@given(st.lists(st.tuples(st.binary(min_size=8, max_size=8), st.binary(max_size=40)), max_size=8))
def test_nonsense_from_a_board_ends_in_an_answer_or_a_message(nonsense):
    opening = [encode(frames.TO_HOST, {"session": session, "buffer_bits": 6}) for session in (1, 2)]
    replies = iter(
        [
            *opening,
            *(
                encode({"all": 64}, {"all": int.from_bytes(head) & ~3 | 2}, body)
                for head, body in nonsense
            ),
        ]
    )
    line = SimpleNamespace(
        name="it", patience=0.02, send=len, receive=lambda: next(replies, b""), close=list
    )
    with contextlib.suppress(NlbpError):
        assert Commands(Link(line)).config.lanes


@pytest.mark.parametrize(
    "engine", ["programmable", pytest.param("pipeline", marks=pytest.mark.long)]
)
def test_commands_that_break_off_anywhere_leave_nothing_behind(engine, device):
    """As when a cable is pulled, and the board keeps its power."""
    case = tiny_case()
    if engine == "pipeline":
        config, case = random_pipeline(0, patterns=6, widest=4)
        device = transports.virtual_device(config, 256)
    link, commands = Link(VirtualLine(device)), bytearray()
    write = link.write
    link.write = lambda data: (commands.extend(data), write(data))
    check_case(case, link)
    for end in range(len(commands), max(0, len(commands) - 700), -7):
        link = Link(VirtualLine(device))
        link.write(commands[:end])
        link.flush()
        while data := link.line.receive():
            for frame in link._decoder.feed(data):
                link._take(*frame)
            link.flush()
        check_case(case, Link(VirtualLine(device)))


def test_a_long_reply_goes_on_where_its_positions_wrap(device):
    """The host would have to wait for a silence each time."""

    class Watched(VirtualLine):
        silences = 0

        def receive(self):
            data = super().receive()
            self.silences += not data
            return data

    commands = Commands(Link(line := Watched(device)))
    for _ in range(200):
        commands.ask_report()
    assert len(commands.channel.read(200 * protocol.REPORT_BYTES)) > 4 * 4 * 256
    assert line.silences == 0


def test_a_reset_in_mid_run_is_named(device):
    commands = Commands(Link(VirtualLine(device)))
    device.reset()
    with pytest.raises(NlbpError, match=r"was reset.*--resume"):
        check_case(random_case(0, CONFIG), commands)


def test_another_protocol_is_refused():
    channel = SimpleNamespace(write=len, read=lambda count: bytes([9]))
    with pytest.raises(NlbpError, match="speaks protocol 9"):
        Commands(channel)


def test_selftest_names_the_part_that_differs(device):
    commands = Commands(Link(VirtualLine(device)))
    write = commands.write
    commands.write = lambda region, words: write(
        region, words ^ 64 if region == protocol.Region.OUTPUT_TABLE else words
    )
    faults = [check.part for check in checks(commands) if check.fault]
    assert faults == ["output table", "training", "training with momentum"]


def test_selftest_passes_on_a_sound_board(icebreaker, capsys):
    found = nlbp("selftest", "--port", icebreaker)
    assert f"link: the UART at 3,000,000 baud, on {icebreaker}" in capsys.readouterr().err
    assert found["passed"]
    assert "weight memory" in found["faults"]


def test_one_running_board_trains_every_kind_of_network(terminal, flowers):
    for job in (
        (*WORDS, "--momentum", 0.8),
        (*flowers, "--hidden", "12,9,6", "--epochs", 2, "--batch", 7),
        (*flowers, "--hidden", 10, "--recurrent", "--epochs", 2),
        (*flowers, "--hidden", 4, "--batch", "all", "--eta", 20, "--line-search", "--epochs", 3),
    ):
        on_board = train(*job, "--port", terminal, backend="board")
        assert on_board["weights_sha256"] == train(*job)["weights_sha256"]


def test_a_relay_that_damages_one_byte_in_2000(icebreaker):
    with relay(icebreaker, damage := Damage(2000)) as port:
        on_board = train("--words", 25, "--epochs", 2, "--port", port, backend="board")
    assert damage.count > 10
    assert (
        on_board["weights_sha256"]
        == train("--words", 25, "--epochs", 2, "--board", "icebreaker")["weights_sha256"]
    )


@pytest.mark.parametrize(
    ("after", "message"), [(None, "check the cable"), (b"", "stopped answering")]
)
def test_a_pulled_cable_and_a_dead_board(icebreaker, after, message):
    passed = []

    def fail(data):
        passed.extend(data)
        return data if len(passed) < 4000 else after

    with relay(icebreaker, fail) as port:
        assert message in refusal("train", *WORDS, "--backend", "board", "--port", port)


def test_after_an_unplugged_cable_resume_ends_with_the_same_weights(icebreaker, monkeypatch):
    job, passed = ("--words", 10, "--hidden", 4, "--epochs", 9, "--out", "run"), []
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)

    def unplug(data):
        passed.extend(data)
        return None if len(passed) > 16_000 else data

    with relay(icebreaker, unplug) as port:
        assert "--resume" in refusal("train", *job, "--backend", "board", "--port", port)
    assert Path("run/checkpoint.safetensors").exists()
    resumed = train(*job, "--resume", "--port", icebreaker, backend="board")
    assert resumed["weights_sha256"] == train(*job[:-2], "--board", "icebreaker")["weights_sha256"]


def test_a_board_refuses_what_its_bitstream_lacks(icebreaker):
    said = refusal("train", *WORDS, "--backend", "board", "--port", icebreaker, "--momentum", 0.5)
    assert "without momentum" in said
    assert "ulx3s-85f" in said


def test_silent_busy_missing_and_forbidden_ports(monkeypatch):
    ours, theirs = os.openpty()
    port = os.ttyname(theirs)
    assert "nlbp flash" in refusal("selftest", "--port", port)
    with contextlib.closing(SerialLine(port, 9600)):
        assert "is in use" in refusal("selftest", "--port", port)
    for end in ours, theirs:
        os.close(end)
    assert "there is no port" in refusal("selftest", "--port", Path("nothing").absolute())

    def forbid(*arguments, **options):
        raise serial.SerialException(errno.EACCES, "Permission denied")

    monkeypatch.setattr(serial, "serial_for_url", forbid)
    assert "dialout" in refusal("selftest", "--port", port)


@pytest.fixture
def attach(monkeypatch):
    """Lists a port, in place of the machine's own."""
    listed = []
    monkeypatch.setattr(ports.list_ports, "comports", lambda: listed)

    def attach(device, location=None, serial_number="", vid=0x0403, pid=0x6010):
        listed.append(
            SimpleNamespace(
                device=device, location=location, vid=vid, pid=pid, serial_number=serial_number
            )
        )

    return attach


def test_the_only_board_is_found(attach):
    attach("modem", "1-1:1.0", vid=1)
    with pytest.raises(NlbpError, match="no board"):
        find_port()
    attach("uart", "1-2:1.1")
    attach("jtag", "1-2:1.0")
    assert find_port() == "uart"
    attach("other", "1-3:1.1")
    with pytest.raises(NlbpError, match="uart, other"):
        find_port()


def test_a_boards_usb_is_found_before_its_bridge(attach):
    attach("uart", "1-2:1.0", pid=0x6015)
    attach("another maker's", vid=0x1209, pid=1, serial_number="7")
    assert find_port() == "uart"
    attach("usb", vid=0x1209, pid=1, serial_number="NLBP")
    assert find_port() == "usb"


@pytest.mark.parametrize(
    ("pid", "serial_numbers", "found"),
    [
        (0x6010, ["ib7XB", "ib7XA"], "COM9"),
        (0x6010, ["5", "5"], "COM10"),  # with no serial number, Windows makes up a name
        (0x6010, ["ib7XB"], "COM9"),
        (0x6011, ["FT1C", "FT1A", "FT1D", "FT1B"], "COM9"),
        (0x6011, ["FT1B", "FT1C", "FT1D"], "COM10"),
        (0x6010, ["FT1A", "FT1B", "FT2A", "FT2B"], None),
        (0x6015, ["D0A", "D0B"], None),
    ],
)
def test_on_windows_the_channels_of_a_bridge_are_one_board(attach, pid, serial_numbers, found):
    for number, serial_number in enumerate(serial_numbers, 9):
        attach(f"COM{number}", serial_number=serial_number, pid=pid)
    if found:
        assert find_port() == found
    else:
        with pytest.raises(NlbpError, match="several boards"):
            find_port()


def answers_to_openings(has_usb):
    device, answers = Device(TINY_CORE, 32, has_usb), []

    async def host(ctx):
        ctx.set(device.o.ready, 1)
        for session in 1, 2:
            unsent, answer = encode(frames.TO_BOARD, {"opens": 1, "session": session}), b""
            while answer.count(frames.END) < 2:
                ctx.set(device.i.valid, bool(unsent))
                ctx.set(device.i.payload, unsent[0] if unsent else 0)
                wires = device.i.ready, device.o.valid, device.o.payload
                *_, taken, given, byte = await ctx.tick().sample(*wires)
                unsent, answer = unsent[taken:], answer + bytes([byte]) * given
            answers.append(answer)

    simulator = Simulator(device)
    simulator.add_clock(1e-8)
    simulator.add_testbench(host)
    simulator.run()
    return answers


def test_the_uart_of_a_design_with_usb_draws_a_warning(attach, caplog):
    def warns(answers):
        caplog.clear()
        with contextlib.closing(SerialLine(port, 3_000_000)) as line:
            line.receive = iter(answers).__next__
            Link(line)
        return "has USB" in caplog.text

    ours, theirs = os.openpty()
    port, with_usb = os.ttyname(theirs), answers_to_openings(True)
    assert warns(with_usb)
    assert not warns(answers_to_openings(False))
    attach(port, vid=0x1209, pid=1, serial_number="NLBP")
    assert not warns(with_usb)
    for end in ours, theirs:
        os.close(end)


def test_a_bridge_refuses_a_rate_and_is_known_to_answer_late(attach):
    ours, theirs = os.openpty()
    with contextlib.closing(SerialLine(port := os.ttyname(theirs), 3_000_000)) as line:
        assert not line.lag_bytes
    attach(port, pid=0x6015)
    assert "--baud 2000000" in refusal("selftest", "--port", port, "--baud", 2_400_000)
    with contextlib.closing(SerialLine(port, 3_000_000)) as line:
        assert line.lag_bytes > 0.016 * 300_000
    for end in ours, theirs:
        os.close(end)


def test_the_keys_of_a_bridges_console_are_never_sent(device):
    class Watched(VirtualLine):
        sent = b""

        def send(self, data):
            self.sent += data
            super().send(data)

    link = Link(line := Watched(device))
    commands = Commands(link)
    commands.write(protocol.Region.HIDDEN_TABLE, np.frombuffer(BRIDGE_KEYS * 200, "<u2"))
    check_case(random_case(1, CONFIG), commands)
    assert line.sent.count(BRIDGE_KEYS[:1]) >= 200
    assert BRIDGE_KEYS not in line.sent
