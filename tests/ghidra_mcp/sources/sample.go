package main

import (
	"fmt"
	"os"
)

var greeting = "kept in a variable"

type vault struct{ turns int }

//go:noinline
func (v *vault) Turn(by int) int {
	v.turns += by * 77
	return v.turns
}

//go:noinline
func CheckFlag(text string) bool {
	return text == "open \"sesame\", please"
}

func main() {
	if CheckFlag(os.Args[1]) && new(vault).Turn(len(os.Args)) > 3 {
		fmt.Println("Welcome in")
	}
	fmt.Printf("%s: %d tries\n", greeting, len(os.Args))
}
