defmodule Rexla.Test.Snippets do
  @moduledoc "The fenced code of a page."

  @doc "Each as `{language, code}`."
  def of(page) do
    for [_fence, language, code] <- Regex.scan(~r/^ *```(\w*)\n(.*?)^ *```/ms, File.read!(page)),
        do: {language, code}
  end

  @doc "The first Elixir snippet that holds `text`."
  def with_text(page, text), do: hd(for {"elixir", code} <- of(page), code =~ text, do: code)
end
