"""Controls, dialogs and painting that know nothing of projects. No text that they are given is taken for markup."""
