"""Speed and scale, each figure measured beside a peer in the same run.

It needs Linux and takes 20 minutes. The first run trains a model, and installs Node-RED with npm. All traffic stays on
loopback with `security: none`, and all data is simulated. Libraries are held to one thread. CPU is that of the whole
process, and memory is its peak resident size. A row gives no figure unless both sides gave the same numbers.

forward   The kernel called from Python, beside the same weights in ONNX Runtime with buffers bound beforehand. Equal to
          1e-4; the median of 31 turns.
step      `Engine.step` with one sensor, from a frame to a result with a drift judgement, beside that forward pass.
replay    The wait for the whole command on a CSV of 11 tags, with no limit on threads; the median of 3 runs. Each
          checkout replays the model that its own `auto` trains on 8 hours of the mill. The NumPy loop computes
          features and networks only, equal to 1e-6, and is timed on 20,000 rows.
plant     `edge-agent run` with the RBF, its outbox and its recorder, and an MQTT and an OPC UA subscriber to each
          estimate; the median of 3 windows of 10 s. The longest pause is that of a garbage collection.
          `growth` is measured so.
node-red  The same with no OPC UA server. The peer is headless, with one group subscription and one function node. Its
          heap is held small; with Node's default it takes more memory and less CPU.
latency   At 10 Hz from when the tick was due, beside paho from the call of `publish`; 3 windows of 250. Most of the
          difference is the commit to the outbox, in another thread. That stays, since an outage must lose nothing.
start     Until an estimate reaches the subscriber, with a warm cache; the median of 7 starts. The peer loads no kernel,
          and builds the standard's OPC UA nodes, which the agent has cached.
overload  Ticks done and missed must add up to those that were due, and memory must stay level.
tick      What each of 2,000 more sensors costs a second, with MQTT and the recorder. This and the rows below run the
          same load on the checkout that `--baseline` names.
shared    10,000 sensors on the same twelve tags, with MQTT and the recorder; the mean of a minute. At this size
          a whole checkpoint is written every five minutes, which the minute leaves out.
own-tags  The same with an input and a hard sensor of their own.
json-in, sparkplug-in, sparkplug-out, server, write-back, metrics, status
          One more interface besides MQTT and the recorder, at 10, 100 and 1,000 sensors; the mean of 10 s.

In the live rows an asyncua server changes every tag once a second. Each published result must hold one of its last
readings and, to 1e-8, NumPy's estimate for that row.
"""
