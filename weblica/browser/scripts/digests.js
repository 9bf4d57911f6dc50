// Tells what the page hashes, signs or encrypts, and what comes of it. Both are given in hex.
(tell) => {
  const LONGEST = 1 << 16;
  const hex = (data) => {
    const bytes = ArrayBuffer.isView(data) ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength) : new Uint8Array(data);
    return Array.from(bytes.subarray(0, LONGEST), (byte) => byte.toString(16).padStart(2, "0")).join("");
  };
  const subtle = globalThis.crypto.subtle;
  for (const operation of subtle ? ["digest", "sign", "encrypt"] : []) {
    subtle[operation] = (...values) => {
      const result = Object.getPrototypeOf(subtle)[operation].apply(subtle, values);
      const input = hex(values.at(-1));
      result.then((output) => globalThis[tell](operation, input, hex(output))).catch(() => {});
      return result;
    };
  }
};
