// Eclipse Tahu's Sparkplug B codec. Each input line is {encode: payload} or {decode: base64}; each answer is a line.
const codec = require("sparkplug-payload").get("spBv1.0");

const plain = (_, value) => (value && value.toNumber ? value.toNumber() : value);

require("readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => {
    const { encode, decode } = JSON.parse(line);
    const answer = encode
      ? Buffer.from(codec.encodePayload(encode)).toString("base64")
      : codec.decodePayload(Buffer.from(decode, "base64"));
    console.log(JSON.stringify(answer, plain));
  });
