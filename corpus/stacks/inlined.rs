// Busy in generic code, whose names need escapes and whose calls are inlined.
use std::collections::HashMap;
use std::time::Instant;

#[inline(never)]
fn work() -> usize {
    let mut counts: HashMap<String, usize> = HashMap::new();
    for number in (0..5000usize).map(|each| each * 7919 % 1009) {
        *counts.entry(number.to_string()).or_default() += 1;
    }
    counts.len()
}

fn main() {
    let start = Instant::now();
    while start.elapsed().as_millis() < 400 {
        assert!(work() > 0);
    }
}
