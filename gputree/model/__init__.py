"""A fitted model as plain host arrays: its columns, its trees and its file."""
