// Seeds Math.random and crypto. Each load of each address gets a stream of its own, so ids never repeat in an episode,
// and what one page draws does not depend on what the others drew.
// On a live site, what crypto gives may become a real key, and the snapshot holds the seed. So there it stays really
// random. It still uses up the stream, so that Math.random goes on as it will on replay.
(seed, loads, live, salt) => {
  const state = new Uint32Array([0x9e3779b9, 0x243f6a88, 0xb7e15162, 1]);
  let seeded = false;
  const next = () => {  // sfc32
    if (!seeded) mixIn();
    const result = (state[0] + state[1] + state[3]++) >>> 0;
    state[0] = state[1] ^ (state[1] >>> 9);
    state[1] = state[2] + (state[2] << 3);
    state[2] = ((state[2] << 21) | (state[2] >>> 11)) + result;
    return result;
  };
  const mixIn = () => {
    seeded = true;
    const address = location.protocol === "blob:" ? "blob:" : location.href.split("#")[0];
    let place = "";
    for (let frame = globalThis; frame.parent && frame.parent !== frame; frame = frame.parent) {
      for (let i = 0; i < frame.parent.length; i++) if (frame.parent[i] === frame) place += `/${i}`;
    }
    for (const letter of `${seed} ${address} ${loads[address] ?? 0} ${place} ${" ".repeat(16)}`) {
      state[0] ^= letter.codePointAt(0);
      next();
    }
  };
  if (location.href !== "about:blank") mixIn();  // a popup's first page takes over the blank one's window

  Math.random = function random() {
    return ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
  };
  const crypto = Object.getPrototypeOf(globalThis.crypto);
  const { getRandomValues, randomUUID } = crypto;
  const nextByte = () => (salt ? Math.imul(next() ^ salt, 0x9e3779b1) >>> 24 : next() & 255);
  crypto.getRandomValues = function (array) {
    getRandomValues.call(this, array);  // on replay, for its checks
    const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
    for (let i = 0; i < bytes.length; i++) {
      const byte = nextByte();
      if (!live) bytes[i] = byte;
    }
    return array;
  };
  if (globalThis.isSecureContext) {
    crypto.randomUUID = () => {
      const uuid = "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx".replace(
        /[xy]/g, (kind) => (kind === "x" ? nextByte() & 15 : 8 + (nextByte() & 3)).toString(16));
      return live ? randomUUID.call(globalThis.crypto) : uuid;
    };
  }
};
