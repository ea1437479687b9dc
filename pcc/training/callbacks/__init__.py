"""Lightning callbacks. Class names key their state in last.ckpt, so a rename needs a migration."""
