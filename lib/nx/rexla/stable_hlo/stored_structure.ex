defmodule Rexla.StableHLO.StoredStructure do
  @moduledoc false
  # The containers of an export, as JSON in an attribute of its module. A string, a number and a
  # list stand for themselves; any other term is an object with one key, which names its kind.

  alias Rexla.StableHLO.Structure

  @attribute "rexla.structure"
  @version 1

  @spec attribute(Structure.t(), Structure.t()) :: {String.t(), String.t()}
  def attribute(inputs, outputs) do
    json = %{"version" => @version, "inputs" => encode(inputs), "outputs" => encode(outputs)}
    {@attribute, IO.iodata_to_binary(:json.encode(json))}
  end

  @doc "The inputs and the outputs, if a module's attributes have them."
  @spec read([{String.t(), String.t()}]) :: {Structure.t(), Structure.t()} | nil
  def read(attributes) do
    with {@attribute, text} <- List.keyfind(attributes, @attribute, 0) do
      case parse(text) do
        %{"version" => @version, "inputs" => inputs, "outputs" => outputs} ->
          {decode(inputs), decode(outputs)}

        %{"version" => version} when version != @version ->
          raise ArgumentError,
                "this export has format version #{inspect(version)}, and this Rexla reads #{@version}"

        _other ->
          damaged!()
      end
    end
  end

  defp parse(text) do
    :json.decode(text)
  rescue
    ErlangError -> damaged!()
  end

  defp encode(%Structure{names: names, vectorized: axes}),
    do: %{"tensor" => [encode(names), encode(axes)]}

  defp encode(%{} = map),
    do: %{
      "map" => for({key, value} <- Enum.sort(Map.to_list(map)), do: [encode(key), encode(value)])
    }

  defp encode(nil), do: :null
  defp encode(atom) when is_atom(atom), do: %{"atom" => Atom.to_string(atom)}
  defp encode(tuple) when is_tuple(tuple), do: %{"tuple" => encode(Tuple.to_list(tuple))}
  defp encode(list) when is_list(list), do: Enum.map(list, &encode/1)
  defp encode(number) when is_number(number), do: number

  defp encode(text) when is_binary(text),
    do: if(String.valid?(text), do: text, else: %{"bytes" => Base.encode64(text)})

  defp encode(other),
    do: raise(ArgumentError, "cannot save a result that holds #{inspect(other)}")

  defp decode(%{"tensor" => [names, axes]}),
    do: %Structure{names: decode(names), vectorized: decode(axes)}

  defp decode(%{"map" => pairs}) when is_list(pairs), do: Map.new(pairs, &pair/1)
  defp decode(%{"atom" => name}) when is_binary(name), do: atom(name)
  defp decode(%{"tuple" => items}) when is_list(items), do: List.to_tuple(decode(items))
  defp decode(%{"bytes" => text}) when is_binary(text), do: Base.decode64!(text)
  defp decode(:null), do: nil
  defp decode(list) when is_list(list), do: Enum.map(list, &decode/1)
  defp decode(plain) when is_number(plain) or is_binary(plain), do: plain
  defp decode(_other), do: damaged!()

  defp pair([key, value]), do: {decode(key), decode(value)}
  defp pair(_other), do: damaged!()

  # The VM stops when it runs out of atoms.
  defp atom(name) do
    if :erlang.system_info(:atom_count) < :erlang.system_info(:atom_limit) / 2,
      do: String.to_atom(name),
      else: String.to_existing_atom(name)
  end

  @spec damaged!() :: no_return
  defp damaged!, do: raise(ArgumentError, "the module's #{@attribute} attribute is damaged")
end
