# Runs a model that JAX trained. Python is needed only to make the file, with jax and flatbuffers.
#
#     elixir examples/jax_model.exs

Code.require_file("support/setup.exs", __DIR__)

path = "out/spirals.jax"
File.mkdir_p!("out")
{_output, 0} = System.cmd("python3", [Path.join(__DIR__, "support/train_spirals.py"), path])

model = path |> Rexla.StableHLO.load() |> Rexla.StableHLO.inspect_module()

# The batch size is symbolic, so one export serves both.
for count <- [6, 600] do
  arms = Enum.map(1..count, &rem(&1, 3))

  points =
    for {arm, index} <- Enum.with_index(arms, 1) do
      radius = 0.2 + 0.75 * index / count
      angle = arm * 2 * :math.pi() / 3 + 4 * radius
      [radius * :math.cos(angle), radius * :math.sin(angle)]
    end

  %{"arm" => found} = Rexla.StableHLO.call(model, [Nx.tensor(points)])
  right = found |> Nx.equal(Nx.tensor(arms)) |> Nx.sum() |> Nx.to_number()
  IO.puts("#{right} of #{count} points are put on the right spiral")
end
