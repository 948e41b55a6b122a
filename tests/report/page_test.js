// Runs in the directory where Html.WorksInABrowser has written its reports.
"use strict";
const assert = require("node:assert/strict");
const { openBrowser } = require("../support/browser.js");

const steps = {
  async "the banner says what happened, and why"(page) {
    for (const [name, words] of [
      ["passed", /Passed[^]*1 of 1 function proved/],
      ["short", /Failed[^]*--min-proved 90[^]*short of 90%/],
      ["unread", /Failed: incomplete[^]*missing\.so: No such file/],
      ["failed", /Failed\n+3 new findings fail the gate[^]*--baseline known/]]) {
      await page.open(`${name}.html`);
      assert.match((await page.texts("body"))[0], words);
    }
  },

  async "faults at a call are counted, come first, and have a filter"(page) {
    await page.open("failed.html");
    assert.match((await page.texts("#harms button"))[0], /^2\s+wrong at a call/);
    assert.match((await page.texts(".cause summary"))[0], /wrong at a call.*new, fails/);
    await page.click("#harms button");
    assert.deepEqual(await page.texts("article h3"), ["Wrong CFA in thrower+0x1", "Wrong CFA in fresh+0x1"]);
  },

  async "findings are grouped by cause, and can be narrowed to the new ones"(page) {
    await page.open("failed.html#file=second.so");
    assert.match((await page.texts(".cause summary")).at(-1), /in the baseline.* and 50 others/);
    await page.open("failed.html#file=second.so&status=new");
    assert.deepEqual(await page.texts("article h3"), ["Wrong CFA in fresh+0x1"]);
  },

  async "search covers every file, and any address in a function"(page) {
    await page.open("failed.html");
    await page.press("/", ..."leaf");
    assert.equal((await page.texts("article")).length, 2);
    await page.open("failed.html#file=first.so&q=thrower");
    const inside = parseInt((await page.texts("tr.affected td"))[0]) + 1;
    await page.open(`failed.html#file=first.so&q=${inside.toString(16)}`);
    assert.deepEqual(await page.texts("article h3"), ["Wrong CFA in thrower+0x1"]);
  },

  async "a link opens its finding, however far down it is"(page) {
    await page.open("failed.html#q=old49");
    await page.click("article h3 a");
    const finding = await page.evaluate("new URLSearchParams(location.hash).get('finding')");
    await page.open(`failed.html#finding=${finding}`);
    assert.match(await page.evaluate("document.activeElement.innerText"), /^Wrong CFA in old49/);
  },

  async "Back restores the whole view"(page) {
    await page.open("failed.html");
    await page.click("#files tr:nth-child(2) a");
    await page.click("#files tr:nth-child(3) a");
    assert.deepEqual(await page.texts("#findings-title"), ["Findings in second.so"]);
    await page.back();
    assert.deepEqual(await page.texts("#findings-title, #file :checked"), ["Findings in first.so", "first.so"]);
    assert.match((await page.texts("article h3"))[0], /thrower/);
  },

  async "no fragment blanks the page"(page) {
    await page.open("failed.html#%rbx");
    assert.notEqual((await page.texts(".cause")).length, 0);
    for (const fragment of ["%", "status=constructor&harm=9&file=x&finding=data", "q=%ff"]) {
      await page.open(`failed.html#${fragment}`);
      assert.match((await page.texts("#count"))[0], /findings/);
    }
  },

  async "the keyboard moves through findings, and clears the filters"(page) {
    await page.open("failed.html#harm=wrong-at-a-call");
    await page.press("j", "j", "j", "j", "k", "k");
    assert.match(await page.evaluate("document.activeElement.innerText"), /^Wrong CFA in thrower/);
    await page.press("Escape");
    assert.equal(await page.evaluate("location.hash"), "");
  },

  async "the map follows the filters and the keyboard"(page) {
    for (const [filter, first] of [["", /^leaf/], ["&harm=wrong-at-a-call", /^thrower/]]) {
      await page.open(`failed.html#file=first.so${filter}`);
      await page.evaluate("document.getElementById('map').focus()");
      await page.press("ArrowRight");
      assert.match((await page.texts("#legend"))[0], first);
    }
    await page.press("Enter");
    assert.match((await page.texts("article.linked h3"))[0], /thrower/);
  },

  async "the wrong value is marked, and a click copies the fix"(page) {
    await page.open("failed.html#q=thrower");
    assert.deepEqual((await page.texts("mark")).slice(0, 2), ["cfa=rsp+8", "cfa=rsp+16"]);
    assert.doesNotMatch((await page.texts("body"))[0], /`/);
    await page.click(".fix button.code:nth-of-type(2)");
    assert.equal(await page.evaluate("navigator.clipboard.readText()"), ".cfi_adjust_cfa_offset 8");
  },

  async "names stay text"(page) {
    await page.open("failed.html#q=planted");
    assert.deepEqual(await page.texts("article h3, #planted"), ["Wrong CFA in </script><i id=planted>+0x1"]);
  },

  async "nothing is wider than a phone"(page) {
    await page.send("Emulation.setDeviceMetricsOverride", { width: 400, height: 800, deviceScaleFactor: 1, mobile: false });
    await page.open("failed.html#file=first.so");
    assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"));
  },
};

(async () => {
  const page = await openBrowser();
  for (const [name, step] of Object.entries(steps)) {
    try {
      await step(page);
      assert.deepEqual(page.errors.splice(0), []);
    } catch (error) {
      console.error(`failed: ${name}\n${error.message}`);
      process.exitCode = 1;
    }
  }
  await page.close();
})();
