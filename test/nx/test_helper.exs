Code.require_file("../support/tensors.exs", __DIR__)
ExUnit.start()
