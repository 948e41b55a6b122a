// Collections, formatting, threads and a panic that is caught.
use std::collections::{BTreeMap, BinaryHeap, HashMap, VecDeque};
use std::hint::black_box;

#[inline(never)]
fn descend(depth: u32, trail: &mut Vec<String>) -> usize {
    let kept = format!("{:>8.3e} {:?}", f64::from(depth) / 7.0, trail.last());
    let large = black_box([depth; 3000]);
    trail.push(kept.to_uppercase());
    assert!(depth > 0, "at the bottom");
    descend(large[7] - 1, trail) + kept.len()
}

fn main() {
    let mut ordered = BTreeMap::new();
    let mut hashed: HashMap<String, VecDeque<u128>> = HashMap::new();
    let mut heap = BinaryHeap::new();
    for i in 0..black_box(150u64) {
        let key = i.wrapping_mul(0x9e37_79b9_7f4a_7c15) % 211;
        ordered.insert(key, format!("{key:#x} {:.2}", key as f64 / 3.0));
        hashed.entry((key % 17).to_string()).or_default().push_front(u128::from(key) << 70);
        heap.push((key, i));
    }
    ordered.retain(|key, _| key % 3 != 0);
    let mut words: Vec<_> = ordered.values().flat_map(|text| text.split(' ')).collect();
    words.sort();
    words.sort_unstable_by_key(|word| word.parse::<f64>().map_or(0, f64::to_bits));

    let (sender, receiver) = std::sync::mpsc::channel();
    let worker = std::thread::spawn(move || {
        sender.send(heap.into_sorted_vec()).unwrap();
        descend(4, &mut Vec::new())
    });
    let sorted = receiver.recv().unwrap();
    println!("{:?} {} {:#?} {}", sorted[0], words.join("/").len(), hashed["3"], worker.join().is_err());
}
