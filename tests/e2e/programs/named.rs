// A Rust chain, with enough of the standard library for thousands of inlined calls.
use std::collections::{BTreeMap, HashMap};

mod shop {
    #[inline(never)]
    pub fn total(steps: u64) -> u64 {
        (0..steps).fold(0, |sum, step| std::hint::black_box(sum ^ step))
    }
}

fn main() {
    let words: HashMap<String, usize> = std::env::args().map(|word| (word, 1)).collect();
    let sorted: BTreeMap<_, _> = words.into_iter().collect();
    println!("{:?} {}", sorted, shop::total(200_000_000));
}
