"""Tools: typed functions and MCP servers, as a model is told of them, and the running of its calls."""

from firstword.agent.tools.function import Tool, ToolOptions, function_tool, tool

__all__ = ["Tool", "ToolOptions", "function_tool", "tool"]
