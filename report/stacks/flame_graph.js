// The viewer of a flame graph. Nodes are numbered in preorder, so a node's callees are the numbers
// from its own up to its `end`. Only the rows in view are drawn, and only boxes a pixel wide or
// more, but searches count every node.
'use strict';
const ROW = 18, LETTER = 7, NARROWEST = 1, NARROWEST_LABELLED = 24, SPARE_ROWS = 8;
const HELP = 'Click a function to zoom. Arrow keys move, Enter zooms in, Backspace zooms out, and Esc resets.';
const byId = id => document.getElementById(id);
const [view, boxes, search, statusLine] = ['view', 'boxes', 'search', 'status'].map(byId);
const names = byId('names').textContent.split('\n');
const unit = byId('nodes').dataset.unit;

const fields = JSON.parse(byId('nodes').textContent);
const count = fields.length / 4;
const depthOf = node => fields[4 * node], nameOf = node => fields[4 * node + 1];
const kindOf = node => fields[4 * node + 2], ownOf = node => fields[4 * node + 3];
const parent = new Int32Array(count), end = new Int32Array(count);
const before = new Float64Array(count + 1);  // the samples to the left of each node
const totalOf = node => before[end[node]] - before[node];
let rows = 1;
{
  const path = [];
  for (let node = 0; node < count; ++node) {
    while (path.length > depthOf(node)) end[path.pop()] = node;
    parent[node] = path.length > 0 ? path[path.length - 1] : 0;
    before[node + 1] = before[node] + ownOf(node);
    rows = Math.max(rows, path.push(node));
  }
  for (const node of path) end[node] = count;
}

let focus = 0, chosen = 0, width = 0, drawnRows = [0, 0];
let matches = names.map(() => false);  // by name
const matchesBefore = new Int32Array(count + 1);
const html = tag => document.createElementNS('http://www.w3.org/1999/xhtml', tag);
const outline = Object.assign(html('div'), {id: 'outline', hidden: true});
const percent = (part, whole) => (whole > 0 ? 100 * part / whole : 0).toFixed(2) + '%';

// Where a node is, in pixels. The callers of the focus are as wide as it is.
function extentOf(node) {
  if (node <= focus) return {left: 0, size: width};
  const scale = width / totalOf(focus);
  return {left: (before[node] - before[focus]) * scale, size: totalOf(node) * scale};
}

// A long C++ name begins with its type and its scope's template arguments, which tell least.
const briefNames = new Map();
function briefNameOf(node) {
  const whole = names[nameOf(node)];
  if (briefNames.has(whole)) return briefNames.get(whole);
  let name = whole;
  for (let last; name !== last;) {
    last = name;
    name = name.replace(/(?<=\w)(?<!operator)(<[^<>]*>|\([^()]*\)( const)?)|(?<=operator\(\))\([^()]*\)( const)?/g, '');
  }
  if (name !== whole) name = name.replace(/^([\w:*&]+ )+(?<!operator )(?=\w)/, '');
  briefNames.set(whole, name);
  return name;
}

function makeBox(node) {
  const {left, size} = extentOf(node);
  const box = html('div');
  box.node = node;
  box.className = `box k${kindOf(node)}`;
  if (matches[nameOf(node)]) box.classList.add('match');
  if (node < focus) box.classList.add('caller');
  const gap = size > 3 ? 1 : 0;
  box.style.cssText = `left:${left}px;top:${depthOf(node) * ROW}px;` +
      `width:${Math.max(size - gap, NARROWEST)}px;--shade:${nameOf(node) * 7 % 23 - 11}`;
  const fits = names[nameOf(node)].length * LETTER <= size;
  if (size >= NARROWEST_LABELLED) box.textContent = fits ? names[nameOf(node)] : briefNameOf(node);
  return box;
}

const rowsInView = () => [view.scrollTop / ROW - 1, (view.scrollTop + view.clientHeight) / ROW];

function draw() {
  width = view.clientWidth;
  const [top, bottom] = rowsInView();
  drawnRows = [top - SPARE_ROWS, bottom + SPARE_ROWS];
  const drawn = document.createDocumentFragment();
  const add = node => {
    if (drawnRows[0] <= depthOf(node) && depthOf(node) <= drawnRows[1]) drawn.append(makeBox(node));
  };
  for (let node = focus; node > 0;) add(node = parent[node]);
  const filled = new Float64Array(rows);  // how far to the right each row's thin boxes reach
  let deepest = 0;
  for (let node = focus; node < end[focus];) {
    const {left, size} = extentOf(node);
    const isThin = size < NARROWEST;
    // A thin box is drawn only on the way to a match, so that every match shows.
    if (isThin && matchesBefore[end[node]] === matchesBefore[node]) {
      node = end[node];
      continue;
    }
    if (!isThin || left >= filled[depthOf(node)]) add(node);
    if (isThin && left >= filled[depthOf(node)]) filled[depthOf(node)] = left + NARROWEST;
    deepest = Math.max(deepest, depthOf(node));
    ++node;
  }
  boxes.style.height = (deepest + 1) * ROW + 'px';
  boxes.replaceChildren(drawn, outline);
}

// The count comes first, so that a long name cannot push it out of sight.
function describe(node) {
  const zoomed = focus > 0 && node >= focus ? `, ${percent(totalOf(node), totalOf(focus))} of the zoom` : '';
  return `${totalOf(node).toLocaleString('en')} ${unit} (${percent(totalOf(node), totalOf(0))}${zoomed}), ` +
      `${ownOf(node).toLocaleString('en')} in itself: ${names[nameOf(node)]}`;
}

function choose(node) {
  chosen = node;
  const {left, size} = extentOf(node);
  outline.hidden = false;
  outline.style.transform = `translate(${left}px,${depthOf(node) * ROW}px)`;
  outline.style.width = Math.max(size - 1, NARROWEST) + 'px';
  statusLine.textContent = describe(node);
}

// A match inside another adds nothing.
function matchedIn(root) {
  let sum = 0;
  for (let node = root; node < end[root];) {
    if (matches[nameOf(node)]) {
      sum += totalOf(node);
      node = end[node];
    } else {
      ++node;
    }
  }
  return sum;
}

function update() {
  let share = `${percent(matchedIn(0), totalOf(0))} match`;
  if (focus > 0) share += `, ${percent(matchedIn(focus), totalOf(focus))} of the zoom`;
  byId('matched').textContent = search.value === '' ? '' : share;
  byId('out').disabled = byId('reset').disabled = focus === 0;
  draw();
}

function zoom(node) {
  focus = node;
  update();
  choose(node);
}

// The text matches as it stands, and as a pattern if it is one: `operator()` and `malloc|free` both work.
function find() {
  const flags = byId('case').checked ? '' : 'i';
  const literal = new RegExp(search.value.replace(/[^\w\s]/g, '\\$&'), flags);
  let pattern = literal;
  const isInSomeName = names.some(name => literal.test(name));
  try {
    if (!isInSomeName || !/[()[\]+]/.test(search.value)) pattern = new RegExp(search.value, flags);
  } catch {
    pattern = literal;
  }
  matches = names.map((name, line) => search.value !== '' && line > 0 && (literal.test(name) || pattern.test(name)));
  for (let node = 0; node < count; ++node)
    matchesBefore[node + 1] = matchesBefore[node] + (matches[nameOf(node)] ? 1 : 0);
  update();
}

// The nearest box in the same row, to the left (-1) or the right (1).
function beside(node, direction) {
  for (let next = node + direction; next > focus && next < end[focus]; next += direction) {
    if (depthOf(next) === depthOf(node) && extentOf(next).size >= NARROWEST) return next;
  }
  return node;
}

function widestCallee(node) {
  let widest = node;
  for (let callee = node + 1; callee < end[node]; callee = end[callee]) {
    if (callee <= focus && focus < end[callee]) return callee;
    if (widest === node || totalOf(callee) > totalOf(widest)) widest = callee;
  }
  return widest;
}

function moveTo(node) {
  choose(node);
  outline.scrollIntoView({block: 'nearest'});
}

function clearSearch() {
  search.value = '';
  find();
}

const keys = {
  ArrowUp: () => moveTo(parent[chosen]),
  ArrowDown: () => moveTo(widestCallee(chosen)),
  ArrowLeft: () => moveTo(beside(chosen, -1)),
  ArrowRight: () => moveTo(beside(chosen, 1)),
  Enter: () => zoom(chosen),
  Backspace: () => zoom(parent[focus]),
  Escape: () => focus > 0 ? zoom(0) : clearSearch(),
  '/': () => search.focus(),
};

document.addEventListener('keydown', event => {
  const isChord = event.ctrlKey || event.metaKey;
  if ((isChord && event.key === 'f') || event.key === 'F3') {
    search.focus();
    search.select();
  } else if (event.target === search) {
    if (event.key !== 'Escape' && event.key !== 'Enter') return;
    if (event.key === 'Escape') clearSearch();
    view.focus();
  } else if (event.key in keys && !isChord && !event.altKey && !(event.key === 'Enter' && event.target.localName === 'button')) {
    keys[event.key]();
  } else {
    return;
  }
  event.preventDefault();
});
boxes.onclick = event => {
  if (event.target.node !== undefined) zoom(event.target.node);
};
boxes.onmouseover = event => {
  const node = event.target.node;
  if (node === undefined) return;
  choose(node);
  event.target.title = describe(node);
};
view.onscroll = () => {
  const [top, bottom] = rowsInView();
  if (top < drawnRows[0] || bottom > drawnRows[1]) draw();
};
for (const [id, target] of [['out', () => parent[focus]], ['reset', () => 0]]) {
  byId(id).onclick = () => {
    zoom(target());
    view.focus();
  };
}
search.oninput = byId('case').onchange = find;
window.onresize = draw;

for (const side of ['width', 'height']) document.documentElement.setAttribute(side, '100%');
statusLine.textContent = HELP;
update();
