"""Where answer keys come from, and whether they can be used."""
