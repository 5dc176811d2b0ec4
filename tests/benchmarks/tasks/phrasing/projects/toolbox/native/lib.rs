pub struct SumBox(u64);
