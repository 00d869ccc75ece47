defmodule Rexla.Graph.Display do
  @moduledoc false
  # Puts a page in front of the user, wherever they are.

  @spec show(String.t()) :: :ok
  def show(page), do: if(shown_in_notebook?(page), do: :ok, else: page |> save() |> open())

  # Only Livebook answers, so Kino's being there is not enough.
  defp shown_in_notebook?(page) do
    with true <- List.keymember?(Application.started_applications(), :kino, 0),
         {:ok, _token} <- io_request(:livebook_generate_token) do
      # A frame keeps the page's styles and keys apart from the notebook's.
      source = page |> String.replace("&", "&amp;") |> String.replace("\"", "&quot;")

      frame =
        ~s(<iframe style="width: 100%; height: 680px; border: 0" srcdoc="#{source}"></iframe>)

      apply(Kino, :render, [apply(Kino.HTML, :new, [frame])])
      true
    else
      _elsewhere -> false
    end
  end

  defp io_request(request) do
    monitor = Process.monitor(Process.group_leader())
    send(Process.group_leader(), {:io_request, self(), monitor, request})

    receive do
      {:io_reply, ^monitor, reply} ->
        Process.demonitor(monitor, [:flush])
        if match?({:error, _reason}, reply), do: reply, else: {:ok, reply}

      {:DOWN, ^monitor, :process, _leader, reason} ->
        {:error, reason}
    end
  end

  defp save(page) do
    name =
      "rexla-#{System.os_time(:second)}-#{System.pid()}-#{System.unique_integer([:positive])}.html"

    tap(Path.join(System.tmp_dir!(), name), &File.write!(&1, page, [:exclusive]))
  end

  defp open(path) do
    with [command | arguments] <- opener(:os.type()),
         program when is_binary(program) <- System.find_executable(command),
         true <- started?(program, arguments ++ [path]) do
      :ok
    else
      _no_browser -> IO.puts("The graph is in #{path}")
    end
  end

  defp opener({:win32, _name}), do: ["cmd", "/c", "start", ""]
  defp opener({:unix, :darwin}), do: ["open"]

  defp opener({:unix, _name}),
    do:
      if(Enum.any?(~w(DISPLAY WAYLAND_DISPLAY), &(System.get_env(&1, "") != "")),
        do: ["xdg-open"]
      )

  # An opener fails at once, but one that works may stay for as long as the browser does.
  defp started?(program, arguments) do
    task = Task.async(fn -> System.cmd(program, arguments, stderr_to_stdout: true) end)
    outcome = Task.yield(task, 1000) || Task.ignore(task)
    outcome == nil or match?({:ok, {_output, 0}}, outcome)
  end
end
