// Plays a CPU: writes each sample of ${name}_stimulus.hex, then reads its prediction and compares
// it with ${name}_expected.hex. In this folder:
//
//     iverilog -g2005 -o bench ${name}_tb.v ${file} && vvp bench

`timescale 1ns / 1ps

module ${name}_tb;
    localparam STIMULUS = ${stimulus}, EXPECTED = ${expected}, PATIENCE = ${patience};
    localparam WORD = 1, LAST_WORD = 2, RESULT = 3;

    reg [16:0] stimulus[0:STIMULUS-1], expected[0:EXPECTED-1];
    reg clock = 0, reset = 1, strobe = 0, writing = 0, refused, more;
    reg [1:0] address = 0;
    reg [31:0] written = 0, result;
    integer sent, received = 0, waited;
    wire [31:0] read;
    wire acknowledge, error;

    ${name} core (
        .clk(clock), .rst(reset), .wb_cyc(strobe), .wb_stb(strobe), .wb_we(writing), .wb_sel(4'hf),
        .wb_adr(address), .wb_dat_w(written), .wb_dat_r(read), .wb_ack(acknowledge), .wb_err(error)
    );

    always #5 clock = !clock;

    task access(input write, input [1:0] to, input [15:0] data);
        begin
            {strobe, writing, address, written} <= {1'b1, write, to, 16'b0, data};
            @(posedge clock);
            for (waited = 0; !acknowledge && !error; waited = waited + 1) begin
                if (waited > PATIENCE) $$fatal(1, "FAIL: the bus hangs");
                @(posedge clock);
            end
            {result, refused} = {read, error};
            strobe <= 0;
            @(posedge clock);
        end
    endtask

    initial begin
        $$readmemh("${name}_stimulus.hex", stimulus);
        $$readmemh("${name}_expected.hex", expected);
        repeat (4) @(posedge clock);
        reset <= 0;
        for (sent = 0; sent < STIMULUS; sent = sent + 1) begin
            access(1, stimulus[sent][16] ? LAST_WORD : WORD, stimulus[sent][15:0]);
            for (more = stimulus[sent][16]; more; received = received + 1) begin
                access(0, RESULT, 0);
                if (refused || result[15:0] !== expected[received][15:0])
                    $$fatal(1, "FAIL: word %0d is %h, not %h", received, result, expected[received]);
                more = !expected[received][16];
            end
        end
        access(0, RESULT, 0);
        if (!refused) $$fatal(1, "FAIL: a prediction that nobody asked for");
        $$display("PASS: %0d words", received);
        $$finish;
    end
endmodule
