//! words ROUNDS: hashing, formatting and sorting on two threads.
use std::collections::{BTreeMap, HashMap};

#[inline(never)]
fn count_words(round: u64) -> usize {
    let mut counts: HashMap<String, u64> = HashMap::new();
    for i in 0..20000u64 {
        *counts.entry(format!("word{}", (i * 7919 + round) % 5003)).or_default() += 1;
    }
    let mut sorted: Vec<_> = counts.into_iter().collect();
    sorted.sort();
    sorted.into_iter().collect::<BTreeMap<_, _>>().len()
}

fn main() {
    let rounds: u64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let work = move || (0..rounds / 2).map(count_words).sum::<usize>();
    let other = std::thread::spawn(work);
    println!("{}", work() + other.join().unwrap());
}
