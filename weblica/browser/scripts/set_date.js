// Makes Date read the time from `now`.
(now) => {
  const Real = Date;
  globalThis.Date = Real.prototype.constructor = new Proxy(Real, {
    construct: (target, values, kind) => Reflect.construct(target, values.length ? values : [now()], kind),
    apply: () => new Real(now()).toString(),
  });
  Real.now = now;
};
