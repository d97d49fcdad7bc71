// A method of a type whose name doubles at each level. With v0 mangling the symbol holds the type.
use std::marker::PhantomData;

struct Pair<A, B>(PhantomData<(A, B)>);
type Two<T> = Pair<Pair<T, T>, Pair<T, T>>;
type Six<T> = Two<Two<Two<T>>>;

trait Work {
    fn grind(turns: u64);
}

impl<A, B> Work for Pair<A, B> {
    #[inline(never)]
    fn grind(turns: u64) {
        for turn in 0..turns {
            unsafe { std::ptr::read_volatile(&turn) };
        }
    }
}

fn main() {
    <Two<u8>>::grind(100_000_000);
    <Six<Six<Two<Two<u8>>>>>::grind(100_000_000);
}
