"""One public function per command. Heavy libraries load inside the functions."""
