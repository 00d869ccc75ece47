# Some of Nx's examples call functions that it has deprecated. Any other warning is a failure.
compile = fn -> Code.require_file("../support/nx_doctests.exs", __DIR__) end
{_modules, warnings} = Task.await(Task.async(fn -> Code.with_diagnostics(compile) end), :infinity)
[] = Enum.reject(warnings, &(&1.message =~ "is deprecated"))
