// Seeds Math.random and crypto. Each load of each address gets a stream of its own, so ids never repeat in an episode,
// and what one page draws does not depend on what the others drew.
(seed, loads) => {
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
  const { getRandomValues } = crypto;
  crypto.getRandomValues = function (array) {
    getRandomValues.call(this, array);  // for its checks
    const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
    for (let i = 0; i < bytes.length; i++) bytes[i] = next();
    return array;
  };
  if (globalThis.isSecureContext) {
    crypto.randomUUID = () => "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx".replace(
      /[xy]/g, (kind) => (kind === "x" ? next() & 15 : 8 + (next() & 3)).toString(16));
  }
};
