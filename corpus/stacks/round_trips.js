// Calls from JavaScript into C++ and back, for the milliseconds that its first argument gives. With
// a second one, it aborts in the innermost callback.
const vm = require('vm');

function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

function revive(key, value) {
  if (process.argv[3]) process.abort();
  return typeof value === 'number' ? value + fibonacci(8) : value;
}

function work() {
  const items = Array.from({length: 200}, (_, index) => ({order: Math.random(), name: 'item' + index}));
  items.sort((a, b) => a.order - b.order);
  const text = JSON.stringify(items, (key, value) => value);
  JSON.parse(text, revive);
  return text.replace(/item(\d+)/g, (whole, digits) => digits).length;
}

const script = new vm.Script('work()');
const context = vm.createContext({work});
while (process.cpuUsage().user < process.argv[2] * 1000) script.runInContext(context);
