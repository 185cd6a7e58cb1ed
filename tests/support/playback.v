// Plays commands.hex into a trainer, and prints its replies. Both streams stall at random.
`timescale 1ns / 1ps
module playback;
  parameter COMMANDS = 1, REPLIES = 1, IDLE = 0, STALL = 0;
  localparam PATIENCE = 20000;

  reg clk = 0, rst = 1, offering = 0, accepting = 0;
  reg [7:0] commands[0:COMMANDS-1];
  reg [7:0] command = 0;
  wire ready, valid;
  wire [7:0] reply;
  integer sent = 0, received = 0, quiet = 0, seed = 1;

  top trainer (
      .clk(clk), .rst(rst),
      .i__valid(offering), .i__payload(command), .i__ready(ready),
      .o__valid(valid), .o__payload(reply), .o__ready(accepting)
  );

  always #5 clk = !clk;
  initial begin
    $readmemh("commands.hex", commands);
    #120 rst = 0;
  end

  always @(posedge clk)
    if (!rst) begin
      quiet = quiet + 1;
      if (offering && ready) begin
        sent = sent + 1;
        quiet = 0;
      end
      if (accepting && valid) begin
        $display("%h", reply);
        received = received + 1;
        quiet = 0;
      end
      if (!offering || ready) begin
        offering <= sent < COMMANDS && {$random(seed)} % 100 >= IDLE;
        command  <= sent < COMMANDS ? commands[sent] : 0;
      end
      accepting <= {$random(seed)} % 100 >= STALL;
      if (received == REPLIES || quiet > PATIENCE) $finish(0);
    end
endmodule
