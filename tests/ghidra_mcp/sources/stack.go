// Built for x86-32, where arguments and results are on the stack. Never run.
package main

//go:noinline
func weigh(a, b int, s string) (int, bool) { return a*77 + b, len(s) == 12 }

//go:noinline
func open(s string) bool { return s == "the long password, please" }

var n int
var text string

func main() {
	w, ok := weigh(n, 0x4321, text)
	if ok && w == 0x5eed {
		println("heavy")
	}
	if open("first try") {
		n = 0x7777
	}
}
