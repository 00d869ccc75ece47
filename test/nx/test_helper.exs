Code.require_file("../support/tensors.exs", __DIR__)
Code.require_file("../support/doctests.exs", __DIR__)
Rexla.Test.Doctests.install()
ExUnit.start()
