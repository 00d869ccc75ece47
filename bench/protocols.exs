# Mix consolidates protocols, but cannot with Nx in Erlang's own folder. Each call with a model's
# parameters would then have the code server search its path, which adds a third to a small model's time.
for protocol <- [Nx.Container, Nx.LazyContainer], not Protocol.consolidated?(protocol) do
  implementations = Protocol.extract_impls(protocol, :code.get_path())
  {:ok, binary} = Protocol.consolidate(protocol, implementations)
  {:module, ^protocol} = :code.load_binary(protocol, :code.which(protocol), binary)
end
