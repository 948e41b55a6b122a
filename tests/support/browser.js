// Drives headless Chromium through the DevTools protocol, over a pair of pipes.
"use strict";
const { spawn } = require("node:child_process");

const KEY_CODES = { Enter: 13, Escape: 27, Tab: 9, ArrowLeft: 37, ArrowRight: 39 };

async function openBrowser() {
  const flags = ["--headless", "--remote-debugging-pipe", "--user-data-dir=profile",
    "--host-resolver-rules=MAP * ~NOTFOUND", ...(process.getuid() === 0 ? ["--no-sandbox"] : [])];
  const child = spawn("chromium", flags, { stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"] });
  const waiting = new Map(), errors = [];
  let unread = "", lastId = 0, sessionId, onLoad;

  child.stdio[4].setEncoding("utf8").on("data", data => {
    const messages = (unread + data).split("\0");
    unread = messages.pop();
    for (const message of messages.map(text => JSON.parse(text))) {
      waiting.get(message.id)?.(message);
      if (message.method === "Page.loadEventFired") onLoad?.();
      if (message.method === "Runtime.exceptionThrown") errors.push(message.params.exceptionDetails.exception.description);
    }
  });
  const send = (method, params = {}) => new Promise((resolve, reject) => {
    waiting.set(++lastId, ({ result, error }) => error ? reject(new Error(error.message)) : resolve(result));
    child.stdio[3].write(JSON.stringify({ id: lastId, sessionId, method, params }) + "\0");
  });

  await send("Browser.grantPermissions", { permissions: ["clipboardReadWrite", "clipboardSanitizedWrite"] });
  const { targetId } = await send("Target.createTarget", { url: "about:blank" });
  ({ sessionId } = await send("Target.attachToTarget", { targetId, flatten: true }));
  for (const domain of ["Page", "Runtime"]) await send(`${domain}.enable`);
  await send("Emulation.setFocusEmulationEnabled", { enabled: true });

  async function evaluate(expression) {
    const { result, exceptionDetails } = await send("Runtime.evaluate", { expression, returnByValue: true, awaitPromise: true });
    if (exceptionDetails) throw new Error(`${expression}: ${exceptionDetails.exception.description}`);
    return result.value;
  }
  const settle = () => evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))");
  const load = url => new Promise(resolve => {
    onLoad = resolve;
    send("Page.navigate", { url });
  });

  return {
    send, evaluate, errors,
    async open(name) {
      await load("about:blank");
      await load(`file://${process.cwd()}/${name}`);
    },
    texts: selector => evaluate(`[...document.querySelectorAll(${JSON.stringify(selector)})].map(each => each.innerText)`),
    async click(selector) {
      const place = await evaluate(`{
        const element = document.querySelector(${JSON.stringify(selector)});
        element.scrollIntoView({ block: "center" });
        const box = element.getClientRects()[0];
        ({ x: box.x + box.width / 2, y: box.y + box.height / 2 })
      }`);
      for (const type of ["mousePressed", "mouseReleased"])
        await send("Input.dispatchMouseEvent", { type, ...place, button: "left", clickCount: 1 });
      await settle();
    },
    async press(...keys) {
      for (const key of keys) {
        const text = key === "Enter" ? "\r" : key.length === 1 ? key : undefined;
        for (const type of ["keyDown", "keyUp"])
          await send("Input.dispatchKeyEvent", { type, key, text, windowsVirtualKeyCode: KEY_CODES[key] });
      }
      await settle();
    },
    async back() {
      await evaluate(`new Promise(done => { addEventListener("hashchange", done); history.back(); })`);
      await settle();
    },
    async close() {
      sessionId = undefined;
      send("Browser.close");
      await new Promise(resolve => child.on("exit", resolve));
    },
  };
}

module.exports = { openBrowser };
