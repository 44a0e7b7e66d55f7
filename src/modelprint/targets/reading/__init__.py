"""The steps by which `answers` reads an application's reply."""
