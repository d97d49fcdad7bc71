// Generic code, trait objects, formatting and panics in flight, in two threads.
use std::collections::{BTreeMap, HashMap};
use std::{panic, thread};

#[inline(never)]
fn descend(depth: u32, bottom: &dyn Fn() -> usize) -> usize {
    let held = vec![depth; 4];
    match depth {
        0 => bottom(),
        _ => descend(depth - 1, bottom) + held.len(),
    }
}

fn shuffle(seed: u64) -> usize {
    let mut words: Vec<_> = (0..24)
        .map(|i| format!("{:x}", (seed + i) * 7919 % 101))
        .collect();
    words.sort();
    let hashed: HashMap<_, _> = words.iter().zip(0..).collect();
    let ordered: BTreeMap<_, u32> = hashed.into_iter().collect();
    ordered.len()
}

fn repeat() {
    for number in 0.. {
        assert!(descend(3, &|| shuffle(number)) > 0);
        assert!(panic::catch_unwind(|| descend(2, &|| panic!("{}", number))).is_err());
    }
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    thread::spawn(repeat);
    println!("ready");
    repeat();
}
