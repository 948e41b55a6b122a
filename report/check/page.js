
// The URL's fragment holds the whole view: the filters, and the finding that is linked to. Controls
// only ever change the fragment, and render() draws from it, so links and Back need no more code.
"use strict";
const $ = id => document.getElementById(id);
const run = JSON.parse($("data").textContent);
const FINDINGS_A_PAGE = 20, CAUSES_A_PAGE = 100, FILES_A_PAGE = 12, PLACES_TO_LIST = 24;
const CELL = 9, MAP_ROWS = 10, LAST_COUNTED_HARM = 4;
const FILTERS = ["q", "file", "harm", "origin", "status"];
const STATUSES = {
  failing: ["Fails the gate", cause => cause.fails],
  new: ["Not in the baseline", cause => !cause.known && !cause.incidental],
  known: ["In the baseline", cause => cause.known],
};
const slug = text => text.replaceAll(" ", "-");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const capitalised = text => text[0].toUpperCase() + text.slice(1);

// Files that fail come first, and causes stand in order of harm, whichever file they are in.
// What the baseline has accepted comes after what it has not.
const files = run.files.toSorted((a, b) => b.fails - a.fails);
const causes = files.flatMap(file => file.causes.map(cause => Object.assign(cause, { file })))
  .sort((a, b) => a.incidental - b.incidental || a.known - b.known || a.harm - b.harm || b.fails - a.fails);
const findingsById = new Map();
for (const cause of causes) {
  for (const finding of cause.findings) {
    let id = finding.fingerprint;
    if (findingsById.has(id)) id += `-${run.files.indexOf(cause.file)}-${finding.address}`;
    findingsById.set(id, Object.assign(finding, { id, cause }));
  }
}

let view;         // the fragment's parameters
let shown;        // [{ cause, findings }] that pass the filters
let cells = [];   // of the map: the worst finding in each, or null
let cursor = -1;  // the map's cell that the keyboard is on
let showsAllFiles = false;

// Names from a binary only ever become text nodes.
function add(parent, tag, text = "", properties = {}) {
  const element = Object.assign(document.createElement(tag), { textContent: text }, properties);
  return parent.appendChild(element);
}

function tint(element, colour) {
  element.style.setProperty("--colour", `var(--${colour})`);
  return element;
}

function badge(parent, text, colour, solid) {
  tint(add(parent, "span", text, { className: solid ? "badge solid" : "badge" }), colour);
}

function fragmentFor(changes) {
  const next = { ...view, finding: "", ...changes };
  return "#" + new URLSearchParams(Object.entries(next).filter(([, value]) => value));
}

function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", fragmentFor(changes));
  render();
}

function readView() {
  const fragment = location.hash.slice(1);
  // A bare word, as in #memcpy or #%rbx, is a search.
  const parameters = new URLSearchParams(fragment.includes("=") ? fragment : `q=${fragment}`);
  view = Object.fromEntries([...FILTERS, "finding"].map(key => [key, parameters.get(key) ?? ""]));
  if (!files.some(file => file.name === view.file)) view.file = "";
  if (!Object.hasOwn(STATUSES, view.status)) view.status = "";
  if (!causes.some(cause => cause.origin === view.origin)) view.origin = "";
}

function matcherFor(query) {
  const text = query.trim().toLowerCase().replace(/^%/, "");
  const address = /^(0x)?[0-9a-f]+$/.test(text) ? BigInt("0x" + text.replace("0x", "")) : -1n;
  return finding => {
    if (!text) return true;
    if (BigInt(finding.range[0]) <= address && address < BigInt(finding.range[1])) return true;
    finding.words ??= [finding.place, finding.address, finding.headline, finding.reason, finding.line,
      finding.fix, finding.cause.file.name, ...finding.also.map(other => other.register)]
      .join("\n").toLowerCase();
    return finding.words.includes(text);
  };
}

async function copy(button, text) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // A page that is served without TLS has no clipboard object.
    const field = add(document.body, "textarea", text, { style: "position: fixed; opacity: 0" });
    field.select();
    document.execCommand("copy");
    field.remove();
    button.focus();
  }
  button.classList.add("copied");
  setTimeout(() => button.classList.remove("copied"), 1500);
}

// What stands in `backticks` is code, which a click copies.
function addWords(parent, text, { copies = true } = {}) {
  text.split("`").forEach((part, index) => {
    if (index % 2 === 0) return parent.append(part);
    if (!copies) return add(parent, "code", part);
    const button = add(parent, "button", "", { className: "code", title: "Copy" });
    button.onclick = () => copy(button, part);
    add(button, "code", part);
  });
}

// A row is "register=value" pairs. Those that the other row lacks are marked.
function addRow(cell, row, other) {
  for (const pair of row?.split(" ") ?? []) {
    if (other && !other.split(" ").includes(pair)) add(cell, "mark", pair);
    else cell.append(pair);
    cell.append(" ");
  }
}

function addListing(article, listing) {
  const table = add(add(article, "div", "", { className: "scroller" }), "table", "", { className: "listing" });
  const heading = add(table, "tr");
  for (const title of ["Address", "Instruction", "The row says", "The code does"]) add(heading, "th", title);
  for (const line of listing) {
    const row = add(table, "tr", "", { className: line.affected ? "affected" : "" });
    add(row, "td", line.address);
    add(row, "td", line.text);
    const [stated, derived] = [add(row, "td"), add(row, "td", "", { className: "derived" })];
    stated.dataset.label = "row:";
    derived.dataset.label = "code:";
    addRow(stated, line.stated, line.derived);
    addRow(derived, line.derived, line.stated);
  }
}

function addFix(article, fix) {
  const paragraph = add(article, "p", "", { className: "fix" });
  add(paragraph, "b", "Fix: ");
  addWords(paragraph, fix);
  // What follows ", or" is another way, and not more to add.
  const directives = fix.split(", or ")[0].match(/(?<=`)\.cfi_[^`]* [^`]*(?=`)/g) ?? [];
  if (directives.length < 2) return;
  const button = add(paragraph, "button", "Copy all", { className: "copy" });
  button.onclick = () => copy(button, directives.join("\n") + "\n");
}

function addAdvice(parent, advice) {
  if (advice) addWords(add(parent, "p", "", { className: "advice" }), capitalised(advice) + ".");
}

function addFinding(parent, finding) {
  const article = add(parent, "article", "", { id: finding.id, tabIndex: -1 });
  article.classList.toggle("linked", finding.id === view.finding);
  add(add(article, "h3"), "a", `${capitalised(finding.headline)} in ${finding.place}`,
    { href: fragmentFor({ finding: finding.id }), title: "Link to this finding" });
  add(article, "p", [finding.line, finding.address].filter(Boolean).join(" · "), { className: "quiet" });
  const reason = finding.listing.length && finding.register ? finding.reason : capitalised(finding.reason);
  add(article, "p", `${reason}. ${finding.consequence ?? ""}`);
  if (finding.listing.length) addListing(article, finding.listing);
  if (finding.also.length) {
    const places = finding.also.map(({ register, address }) => register ? `${register} at ${address}` : address);
    const isLong = places.length > PLACES_TO_LIST;
    const holder = isLong ? add(article, "details") : article;
    if (isLong) add(holder, "summary", counted(places.length, "more place"));
    add(holder, "p", `The same cause affects ${places.join(", ")}.`, { className: "also" });
  }
  if (finding.fix) addFix(article, finding.fix);
  addAdvice(article, finding.advice);
  return article;
}

// Only a page of items is in the document at a time, however many there are.
function addPaged(parent, items, pageSize, noun, addItem) {
  let count = 0;
  const more = add(parent, "button", "", { className: "more" });
  more.onclick = () => {
    const hadFocus = document.activeElement === more;
    const added = items.slice(count, count += pageSize).map(addItem);
    parent.append(more);
    more.hidden = count >= items.length;
    more.textContent = `Show more (${counted(items.length - count, noun)} left)`;
    if (hadFocus) (added[0].querySelector("summary, a") ?? added[0]).focus();
  };
  more.onclick();
}

// The linked one comes first if it is beyond the first page.
function withLinkedInReach(items, pageSize, isLinked) {
  const index = items.findIndex(isLinked);
  return index < pageSize ? items : [items[index], ...items.toSpliced(index, 1)];
}

function addCause({ cause, findings }, isOpen) {
  const details = tint(add($("causes"), "details", "", { className: "cause" }), `harm-${cause.harm}`);
  const summary = add(details, "summary"), first = findings[0];
  badge(summary, run.harms[cause.harm], `harm-${cause.harm}`, true);
  if (cause.fails) badge(summary, run.hasBaseline ? "new, fails" : "fails", "failed");
  else if (cause.known) badge(summary, "in the baseline", "quiet");
  else if (run.hasBaseline && !cause.incidental && cause.verdict !== "note") badge(summary, "new", "link");
  add(summary, "b", capitalised(first.headline));
  summary.append(` in ${first.place}`, findings.length > 1 ? ` and ${counted(findings.length - 1, "other")}` : "");
  const origin = { startup: "start-up code", unknown: "origin unknown" }[cause.origin] ?? cause.origin;
  add(summary, "span", [files.length > 1 && cause.file.name, origin].filter(Boolean).join(" · "), { className: "quiet" });
  const fill = () => {
    if (details.children.length > 1) return;
    addAdvice(details, cause.advice);
    const ordered = withLinkedInReach(findings, FINDINGS_A_PAGE, each => each.id === view.finding);
    addPaged(details, ordered, FINDINGS_A_PAGE, "finding", finding => addFinding(details, finding));
  };
  summary.onclick = fill;
  details.ontoggle = fill;
  if (isOpen) fill();
  details.open = isOpen;
  return details;
}

function renderCauses() {
  const linked = findingsById.get(view.finding);
  const total = shown.reduce((sum, { findings }) => sum + findings.length, 0);
  const isFiltered = FILTERS.some(key => view[key]);
  $("count").textContent = isFiltered ? `${total.toLocaleString("en")} of ` : "";
  $("count").append(counted(findingsById.size, "finding"), total ? `, with ${counted(shown.length, "cause")}. ` : ". ");
  if (isFiltered) add($("count"), "a", "Clear the filters", { href: "#" });
  if (view.finding && !linked) $("count").append("The linked finding is not in this report.");
  $("causes").replaceChildren();
  const isOpen = each => each.cause === linked?.cause ||
    (!linked && (each === shown[0] || total <= FINDINGS_A_PAGE) && (isFiltered || !each.cause.incidental));
  const ordered = withLinkedInReach(shown, CAUSES_A_PAGE, each => each.cause === linked?.cause);
  addPaged($("causes"), ordered, CAUSES_A_PAGE, "cause", each => addCause(each, isOpen(each)));
  $(view.finding)?.focus({ preventScroll: true });
  $(view.finding)?.scrollIntoView({ block: "center" });
}

// Start-up code and PLTs are in every file, and would drown the counts.
function countOf(groups, harm) {
  return groups.filter(({ cause }) => cause.harm === harm && !cause.incidental)
    .reduce((sum, { findings }) => sum + findings.length, 0);
}

function renderHarms(groups) {
  run.harms.forEach((name, harm) => {
    const button = $("harms").children[harm], count = countOf(groups, harm);
    button.replaceChildren();
    add(button, "b", count.toLocaleString("en"));
    button.append(name);
    button.classList.toggle("none", count === 0);
    button.setAttribute("aria-pressed", view.harm === slug(name));
  });
}

function renderFiles() {
  const harms = run.harms.slice(0, LAST_COUNTED_HARM + 1);
  const titles = ["functions", "can be unwound", ...harms];
  $("files").replaceChildren();
  const heading = add($("files"), "tr", "", { className: "heading" });
  add(heading, "th", "File");
  for (const title of titles) add(heading, "th", capitalised(title), { className: "number" });
  for (const file of showsAllFiles ? files : files.slice(0, FILES_A_PAGE)) {
    const row = add($("files"), "tr", "", { className: file.name === view.file ? "chosen" : "" });
    const name = add(row, "td");
    badge(name, file.fails ? "failed" : "passed", file.fails ? "failed" : "passed");
    add(name, "a", file.name, { href: fragmentFor({ file: file.name }) });
    add(name, "span", ` ${file.arch}`, { className: "quiet" });
    for (const line of [...file.breaches, ...file.warnings]) addWords(add(name, "p"), capitalised(line));
    const groups = file.causes.map(cause => ({ cause, findings: cause.findings }));
    [file.functions, file.unwindable ?? 0, ...harms.map((_, harm) => countOf(groups, harm))].forEach((value, column) => {
      const cell = add(row, "td", value ? value.toLocaleString("en") : "–", { className: value ? "number" : "number zero" });
      cell.dataset.label = column === 0 && value === 1 ? "function" : titles[column];
      const harm = harms.indexOf(titles[column]);
      if (harm >= 0) tint(cell, value ? `harm-${harm}` : "quiet");
    });
  }
  if (showsAllFiles || files.length <= FILES_A_PAGE) return;
  add(add(add($("files"), "tr"), "td"), "button", `Show all ${counted(files.length, "file")}`).onclick = () => {
    showsAllFiles = true;
    renderFiles();
    $("files").rows[FILES_A_PAGE + 1].querySelector("a").focus();
  };
}

const mapColumns = () => Math.max(1, Math.floor($("map").clientWidth / CELL));

// The map leaves out the gaps between sections. Each cell shows the worst finding in it.
function layOutMap() {
  const file = files.length === 1 ? files[0] : files.find(each => each.name === view.file);
  $("figure").hidden = !file?.code.length;
  if ($("figure").hidden) return;
  const code = file.code.map(range => range.map(BigInt));
  const offsetOf = address => code.reduce((sum, [begin, end]) =>
    sum + Number(address < begin ? 0n : (address < end ? address : end) - begin), 0);
  const total = offsetOf(code.at(-1)[1]);
  const size = Math.max(1, Math.ceil(total / (mapColumns() * MAP_ROWS)));
  cells = new Array(Math.ceil(total / size)).fill(null);
  for (const finding of shown.flatMap(each => each.findings)) {
    const [begin, end] = finding.range.map(address => offsetOf(BigInt(address)));
    for (let i = Math.floor(begin / size); i * size < end; ++i) cells[i] ??= finding;
  }
  $("map").dataset.legend = `The code of ${file.name} by address, ${counted(size, "byte")} a cell. ` +
    "Coloured cells have the findings listed below.";
  drawMap(-1);
}

function drawMap(chosen) {
  cursor = chosen;
  const columns = mapColumns(), scale = devicePixelRatio, style = getComputedStyle(document.body);
  Object.assign($("map"), { width: $("map").clientWidth * scale, height: Math.ceil(cells.length / columns) * CELL * scale });
  const context = $("map").getContext("2d");
  context.scale(scale, scale);
  cells.forEach((finding, i) => {
    const colour = i === cursor ? "text" : finding ? `harm-${finding.cause.harm}` : "clean";
    context.fillStyle = style.getPropertyValue(`--${colour}`);
    context.fillRect(i % columns * CELL, Math.floor(i / columns) * CELL, CELL - 1, CELL - 1);
  });
  const finding = cells[cursor];
  $("legend").textContent = finding ? `${finding.place}: ${run.harms[finding.cause.harm]}` : $("map").dataset.legend;
}

function cellUnder(event) {
  const index = Math.floor(event.offsetY / CELL) * mapColumns() + Math.floor(event.offsetX / CELL);
  return cells[index] ? index : -1;
}

function onMapKey(event) {
  const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
  if (event.key === "Enter" && cells[cursor]) go({ finding: cells[cursor].id });
  if (!step) return;
  event.preventDefault();
  let next = cursor + step;
  while (next in cells && (!cells[next] || cells[next] === cells[cursor])) next += step;
  if (next in cells) drawMap(next);
}

function onPageKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape" && location.hash) go(Object.fromEntries(FILTERS.map(key => [key, ""])));
  if (event.target.matches("input, select")) return;
  if (event.key === "/") {
    event.preventDefault();
    $("search").focus();
  }
  const step = { j: 1, k: -1 }[event.key];
  if (!step) return;
  const stops = [...document.querySelectorAll(".cause > summary, .cause[open] > article")];
  stops[stops.findIndex(stop => stop.contains(document.activeElement)) + step]?.focus();
}

function render() {
  readView();
  for (const key of ["file", "origin", "status"]) $(key).value = view[key];
  if ($("search").value !== view.q) $("search").value = view.q;
  const matches = matcherFor(view.q);
  const ofAnyHarm = causes
    .filter(cause => !view.file || cause.file.name === view.file)
    .filter(cause => !view.origin || cause.origin === view.origin)
    .filter(cause => !view.status || STATUSES[view.status][1](cause))
    .map(cause => ({ cause, findings: cause.findings.filter(matches) }))
    .filter(({ findings }) => findings.length);
  shown = ofAnyHarm.filter(({ cause }) => !view.harm || (slug(run.harms[cause.harm]) === view.harm && !cause.incidental));
  $("findings-title").textContent = view.file ? `Findings in ${view.file}` : "Findings";
  renderFiles();
  renderHarms(ofAnyHarm);
  layOutMap();
  renderCauses();
}

function addList(title, lines, isOpen) {
  if (!lines.length) return;
  const details = add($("omissions"), "details", "", { open: isOpen });
  add(details, "summary", title);
  const list = add(details, "ul");
  for (const line of lines) add(list, "li", line);
}

function setUpSummary() {
  tint($("banner"), run.result);
  $("result").textContent = run.result === "incomplete" ? "Failed: incomplete" : capitalised(run.result);
  for (const reason of run.reasons) add($("reasons"), "li", capitalised(reason));
  $("totals").textContent = `${counted(files.length, "file")}, with ${run.proved.toLocaleString("en")} of ` +
    `${counted(run.functions, "function")} proved.` + (run.unwindable ? ` ${run.unwindable} of the code can be unwound.` : "");
  $("options").textContent = run.options.join(" ");
  $("version").textContent = `unspool ${run.version}`;
  const fixed = files.flatMap(file => file.fixed.map(line => `${file.name}: ${line}`));
  addList(`${counted(run.unread.length, "input")} could not be read`, run.unread, true);
  addList(`${counted(run.skipped.length, "file")} skipped`, run.skipped, false);
  addList(`Fixed since the baseline: ${counted(fixed.length, "line")}`, fixed, false);
  $("overview").hidden = files.length === 0;
  for (const { name, meaning } of run.verdicts) {
    add($("verdicts"), "dt", name);
    addWords(add($("verdicts"), "dd"), meaning, { copies: false });
  }
}

function setUpControls() {
  const offer = (key, any, choices) => {
    for (const [value, text] of [["", any], ...choices]) add($(key), "option", text, { value });
    $(key).onchange = () => go({ [key]: $(key).value });
  };
  offer("file", "All files", files.map(file => [file.name, file.name]));
  offer("origin", "Any origin", [...new Set(causes.map(cause => cause.origin))].sort().map(name => [name, name]));
  offer("status", "Any status", Object.entries(STATUSES)
    .filter(([key]) => run.hasBaseline || key === "failing").map(([key, [text]]) => [key, text]));
  $("file").hidden = files.length < 2;
  run.harms.forEach((name, harm) => {
    tint(add($("harms"), "button"), `harm-${harm}`).onclick = () => go({ harm: view.harm === slug(name) ? "" : slug(name) });
  });
  // A search is one step of history, and not one for each letter.
  $("search").oninput = () => go({ q: $("search").value }, { replace: view.q !== "" });
  $("map").onmousemove = event => cellUnder(event) === cursor || drawMap(cellUnder(event));
  $("map").onclick = event => cellUnder(event) < 0 || go({ finding: cells[cellUnder(event)].id });
  $("map").onkeydown = onMapKey;
  document.onkeydown = onPageKey;
  window.onhashchange = render;
  window.onresize = layOutMap;
  matchMedia("(prefers-color-scheme: dark)").onchange = layOutMap;
}

setUpSummary();
setUpControls();
render();
