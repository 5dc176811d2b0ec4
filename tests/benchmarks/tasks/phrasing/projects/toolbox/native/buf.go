package buf

type Buf struct{ at, written int }

func (b *Buf) Reset() {
	b.at = 0
}

func Two() int {
	return 2
}
