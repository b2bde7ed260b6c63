// While a user's files are preprocessed, `assert` stays a name.
