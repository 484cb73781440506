"""The logic of the built-in jobs. Their modules, which only bind it, are in `modules/`."""
